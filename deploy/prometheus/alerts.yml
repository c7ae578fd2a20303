groups:
  - name: vlactl
    rules:
      - alert: VlaJobStalled
        expr: >-
          time() - vla_job_step_timestamp_seconds > 20 * vla_job_step_duration_seconds + 600
          and vla_job_ranks > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }} holds slots, but finishes no step"

      - alert: VlaRestartLoop
        expr: increase(vla_job_restarts_total[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }} keeps restarting; see `vlactl events`"

      # x - x is 0 for all but NaN and the infinities.
      - alert: VlaLossNotFinite
        expr: vla_job_loss - vla_job_loss != 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The loss of {{ $labels.job_id }} is not finite"

      - alert: VlaWorkerLost
        expr: vla_worker_info{state="lost"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} is lost; `vlactl drain` silences this"

      - alert: VlaWorkerQuarantined
        expr: vla_worker_info{state="quarantined"}
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} keeps failing jobs"

      - alert: VlaCheckpointOld
        expr: time() - vla_job_checkpoint_timestamp_seconds > 3 * 3600 and vla_job_ranks > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }} has not saved for hours"

      - alert: VlaSlurmFailing
        expr: vla_slurm_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The Slurm pool gets no nodes; `vlactl allocations` says why"

      - alert: VlaCoordinatorDown
        expr: up{job="vlactl"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The coordinator does not answer; `vlactl up` starts it"
