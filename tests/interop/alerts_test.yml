# For `promtool test rules`: the job "bad" has every fault, and "good" has none.
rule_files:
  - ../../deploy/prometheus/alerts.yml
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'vla_job_ranks{job_id="bad"}', values: 2+0x300}
      - {series: 'vla_job_ranks{job_id="good"}', values: 2+0x300}
      - {series: 'vla_job_step_duration_seconds{job_id="bad"}', values: 1+0x300}
      - {series: 'vla_job_step_duration_seconds{job_id="good"}', values: 1+0x300}
      - {series: 'vla_job_step_timestamp_seconds{job_id="bad"}', values: 0+0x300}
      - {series: 'vla_job_step_timestamp_seconds{job_id="good"}', values: 0+60x300}
      - {series: 'vla_job_checkpoint_timestamp_seconds{job_id="bad"}', values: 0+0x300}
      - {series: 'vla_job_checkpoint_timestamp_seconds{job_id="good"}', values: 0+60x300}
      - {series: 'vla_job_restarts_total{job_id="bad"}', values: 0+1x300}
      - {series: 'vla_job_restarts_total{job_id="good"}', values: 1+0x300}
      - {series: 'vla_job_loss{job_id="bad"}', values: NaN+0x300}
      - {series: 'vla_job_loss{job_id="good"}', values: 0.5+0x300}
      - {series: 'vla_worker_info{worker="a", state="lost"}', values: 1+0x300}
      - {series: 'vla_worker_info{worker="b", state="quarantined"}', values: 1+0x300}
      - {series: 'vla_worker_info{worker="c", state="ready"}', values: 1+0x300}
      - {series: vla_slurm_failing, values: 1+0x300}
      - {series: 'up{job="vlactl"}', values: 0+0x300}
    promql_expr_test:
      - expr: count by (alertname, job_id, worker) (ALERTS{alertstate="firing"})
        eval_time: 290m
        exp_samples:
          - {labels: '{alertname="VlaJobStalled", job_id="bad"}', value: 1}
          - {labels: '{alertname="VlaRestartLoop", job_id="bad"}', value: 1}
          - {labels: '{alertname="VlaLossNotFinite", job_id="bad"}', value: 1}
          - {labels: '{alertname="VlaCheckpointOld", job_id="bad"}', value: 1}
          - {labels: '{alertname="VlaWorkerLost", worker="a"}', value: 1}
          - {labels: '{alertname="VlaWorkerQuarantined", worker="b"}', value: 1}
          - {labels: '{alertname="VlaSlurmFailing"}', value: 1}
          - {labels: '{alertname="VlaCoordinatorDown"}', value: 1}
