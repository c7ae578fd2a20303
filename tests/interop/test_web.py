"""The web page in Chromium, and its port as other clients see it."""

import contextlib
import http.client
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
import yaml
from conftest import BUILD, Vlactl, await_step, submit_tiny, wait_until
from playwright.sync_api import expect, sync_playwright

CHROMIUM = Path("/usr/bin/chromium")
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
ROLLOUTS = "evaluation.suites=[{tabletop: {episodes: 2, videos: 1, max_steps: 20}}]"
ENDLESS = ("train.steps=1e8", "resources.ranks=1")
# Leaves files for the tests to tamper with, and a log that is longer than a page.
SUITE = """
import json, pathlib, sys
folder = pathlib.Path(sys.argv[1])
(folder / "in").mkdir()
for name in ("page.html", "link.txt", "pipe.txt", "in/a #1%.txt"):
    (folder / name).write_text("0123456789")
for line in range(450):
    print(line, sys.argv[2])
(folder / "result.json").write_text(json.dumps({"score": 0.5}))
"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM.exists():
        pytest.skip("needs Debian's package chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-sandbox"])


@pytest.fixture
def page(browser):
    """Fails a test in which a script throws, or anything is loaded from a second origin."""
    faults, origins = [], set()
    with browser.new_context(viewport={"width": 1300, "height": 1100}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        # A fetch fails with a TypeError too, while the coordinator is away.
        fault = re.compile("Policy|TypeError(?!: Failed to fetch)")
        page.on("console", lambda m: fault.search(m.text) and faults.append(m))
        page.on("request", lambda request: origins.add(urlsplit(request.url).netloc))
        yield page
    assert not faults
    assert len(origins - {""}) == 1


@pytest.fixture(scope="module")
def ended(vlactl, tiny_data):
    """Two jobs of a group. The first has a command suite's files and log."""
    run = json.dumps([sys.executable, "-c", SUITE, "{dir}", MARKUP])
    suite = f"evaluation.suites=[{{name: own, command: {{run: {run}}}}}]"
    both = ("train.steps=40", "resources.ranks=1", "group=pair")
    jobs = [
        submit_tiny(vlactl, tiny_data, *both, suite, f"name={MARKUP}"),
        submit_tiny(vlactl, tiny_data, *both, "train.optimizer.lr=0.003", "name=quicker"),
    ]
    for job in jobs:
        vlactl("wait", job)
    return jobs


def fetch(url, token=None, method="GET", **headers):
    """Sends the path as it is. Returns the response, with its `text`."""
    parts = urlsplit(url)
    if token:
        headers["Authorization"] = f"Bearer {token}"
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request(method, url.partition(parts.netloc)[2], headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode(errors="replace")
    return response


def site(vlactl):
    return vlactl("open")["url"].partition("/#")[0]


def as_holder(vlactl, token):
    other = Vlactl(vlactl.environment["VLA_HOME"] + "-other")
    other.environment |= {"VLA_SERVER": vlactl("up")["address"], "VLA_TOKEN": token}
    return other


def plainly(vlactl, *arguments, **variables):
    """Without --json, and as if at no display and not through ssh."""
    unset = dict.fromkeys(("DISPLAY", "WAYLAND_DISPLAY", "SSH_CONNECTION"), "")
    environment = vlactl.environment | unset | variables
    command = [BUILD / "bin/vlactl", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def chart(page, name, section="Training"):
    return page.get_by_role("region", name=section).locator(f'[data-metric="{name}"]')


def last_drawn_step(page):
    label = chart(page, "loss").locator("canvas").get_attribute("aria-label") or "to 0:"
    return int(re.search(r"to ([\d,]+):", label)[1].replace(",", ""))


def go_to(page, tab):
    page.get_by_role("navigation").get_by_role("link", name=tab).click()


@pytest.mark.quick
def test_a_live_job_is_drawn_and_its_video_plays(vlactl, tiny_data, page):
    job = submit_tiny(vlactl, tiny_data, *ENDLESS, ROLLOUTS, f"name={MARKUP}")
    page.goto(vlactl("open", job)["url"])
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    assert page.url == f"{site(vlactl)}/#/jobs/{job}"
    first = wait_until(lambda: last_drawn_step(page))
    vlactl("eval", job, "--suite", "tabletop", "--wait")
    wait_until(lambda: last_drawn_step(page) > first)
    vlactl("cancel", job)
    expect(chart(page, "success_rate", "Evaluation: tabletop")).to_be_visible()
    expect(page.locator("video")).to_be_visible()

    go_to(page, "Evaluations")
    video = page.locator(".gallery video")
    wait_until(lambda: video.evaluate("v => v.videoWidth > 0 && v.currentTime > 0 && !v.paused"))
    assert page.locator("main b, main img").count() == 0


def test_a_restart_is_marked_and_the_values_are_the_jobs_own(vlactl, tiny_data, page):
    job = submit_tiny(vlactl, tiny_data, *ENDLESS)
    await_step(vlactl, job, 1, 5)
    saved = vlactl("eval", job, "--wait")["step"]
    page.goto(vlactl("open", job)["url"])
    wait_until(lambda: last_drawn_step(page) > saved)
    os.kill(vlactl("status", job)["ranks"][0]["pid"], signal.SIGKILL)
    await_step(vlactl, job, 2, saved + 50)
    steps = vlactl("cancel", job)["step"]
    wait_until(lambda: last_drawn_step(page) == steps)

    canvas, tip = chart(page, "loss").locator("canvas"), chart(page, "loss").get_by_role("status")
    box = canvas.bounding_box()
    seen = set()
    for x in range(30, int(box["width"]), 4):
        page.mouse.move(box["x"] + x, box["y"] + 50)
        seen |= set(tip.locator(".key").all_text_contents())
    assert f"attempt 2 went on from step {saved:,}" in seen
    assert f"checkpoint of step {steps:,}" in seen

    page.mouse.move(0, 0)
    for key in ["Home", *"++++++++"]:
        canvas.press(key)
    wait_until(lambda: last_drawn_step(page) < 40)
    for key in ("Home", "ArrowRight"):
        canvas.press(key)
    expect(tip).to_contain_text("step 2")
    loss = vlactl("metrics", job)[1]["loss"]
    assert float(tip.locator("b").text_content()) == pytest.approx(loss, rel=1e-3)

    go_to(page, "Events")
    expect(page.get_by_role("log")).to_contain_text("rank_failed")
    go_to(page, "Time")
    expect(page.get_by_role("table", name="Step time")).to_contain_text(re.compile(r"Backward.*ms"))
    expect(page.get_by_role("table", name="Wall time")).to_contain_text("Lost steps")


def test_one_spike_in_a_million_steps_is_drawn_and_found(tmp_path, tiny_data, page, request):
    vlactl = Vlactl(tmp_path)
    request.addfinalizer(lambda: vlactl("down"))
    vlactl("up", "--port", "0", "--http-port", "0")
    job = submit_tiny(vlactl, tiny_data, "train.steps=1", "resources.ranks=1")
    vlactl("wait", job)
    vlactl("down")
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as database, database:
        rows = ((job, step, 77 if step == 654_321 else 1) for step in range(2, 1_000_001))
        database.executemany("INSERT INTO steps VALUES (?, ?, 1, 0, 0, ?, 1, 1, '{}', 0)", rows)
    vlactl("up")

    page.goto(vlactl("open", job)["url"])
    canvas = chart(page, "loss").locator("canvas")
    expect(canvas).to_have_attribute("aria-label", re.compile("1 to 1,000,000: .* to 77$"))
    # The columns that have the curve's colour in the upper part.
    find = """c => {
      const row = c.getContext("2d").getImageData(0, c.height / 4, c.width, 1).data;
      const blue = x => row[4 * x + 3] && row[4 * x + 2] - row[4 * x] > 99;
      return [...Array(c.width).keys()].filter(blue);
    }"""
    box = canvas.bounding_box()
    for _ in range(4):
        columns, before = canvas.evaluate(find), last_drawn_step(page)
        assert 0 < len(columns) < 20
        page.mouse.move(box["x"] + columns[0] - 10, box["y"] + 99)
        page.mouse.down()
        page.mouse.move(box["x"] + columns[-1] + 10, box["y"] + 99)
        page.mouse.up()
        wait_until(lambda before=before: last_drawn_step(page) < before)
    assert 654_321 <= last_drawn_step(page) < 654_500
    expect(canvas).to_have_attribute("aria-label", re.compile("from 1 to 77$"))
    canvas.dblclick()
    wait_until(lambda: last_drawn_step(page) == 1_000_000)


def test_each_control_changes_the_picture(vlactl, ended, page):
    page.goto(vlactl("open", ended[1])["url"])
    wait_until(lambda: last_drawn_step(page) == 40)
    canvas = chart(page, "loss").locator("canvas")
    pictures = {canvas.evaluate("c => c.toDataURL()")}
    for control, key in [
        (page.get_by_label("Smoothing"), "End"),
        (page.get_by_label("Log scale"), "Space"),
        (page.get_by_label("Ignore outliers"), "Space"),
        (page.get_by_role("button", name="Dark theme"), "Enter"),
        (canvas, "Enter"),
    ]:
        control.press(key)
        wait_until(lambda: canvas.evaluate("c => c.toDataURL()") not in pictures)
        pictures.add(canvas.evaluate("c => c.toDataURL()"))
    page.get_by_label("Filter metrics").fill("GRAD")
    expect(page.locator(".chart h3")).to_have_text(["grad_norm"])
    page.reload()
    expect(page.get_by_label("Log scale")).to_be_checked()
    expect(page.get_by_role("button", name="Light theme")).to_be_visible()


def test_jobs_are_chosen_by_keyboard_and_compared(vlactl, ended, tiny_data, page):
    waiting = submit_tiny(vlactl, tiny_data, "resources.labels=[moon]", "name=patient")
    page.goto(vlactl("open")["url"])
    expect(page.get_by_role("table", name="Queue")).to_contain_text(re.compile("patient.*moon"))
    expect(page.get_by_role("table", name="Workers")).to_contain_text("ready")
    page.keyboard.press("Tab")
    page.keyboard.type("PAIR succeeded")
    expect(page.get_by_role("table", name="Jobs").get_by_role("checkbox")).to_have_count(2)
    for key in ("Tab", "Space"):
        page.keyboard.press(key)
    # The focus outlasts a refresh.
    vlactl("cancel", waiting)
    expect(page.get_by_text("No job is waiting.")).to_be_visible()
    for key in ("Tab", "Tab", "Tab", "Space", *["Shift+Tab"] * 4, "Enter"):
        page.keyboard.press(key)

    expect(page.get_by_role("row", name="train.optimizer.lr")).to_contain_text("0.0030.001")
    assert "train.batch_size" not in page.locator("main").text_content()
    wait_until(lambda: last_drawn_step(page) == 40)
    chart(page, "loss").locator("canvas").hover()
    tip = chart(page, "loss").get_by_role("status")
    expect(tip).to_contain_text("quicker")
    expect(tip).to_contain_text(MARKUP)
    page.get_by_label("Show quicker").uncheck()
    chart(page, "loss").locator("canvas").hover()
    expect(tip).not_to_contain_text("quicker")

    page.goto(vlactl("open", "pair")["url"])
    expect(page.get_by_role("heading", level=1)).to_have_text("pair")


def test_the_tabs_show_texts_as_they_are_and_fit_a_phone(vlactl, ended, page, tmp_path):
    job = ended[0]
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(vlactl("open", job)["url"])
    expect(page.get_by_role("button", name="Light theme")).to_be_visible()
    for tab, text in {
        "Curves": "grad_norm",
        "Evaluations": "at step 40",
        "Time": "Forward",
        "Events": "succeeded",
        "Checkpoints": vlactl("checkpoints", job)[-1]["path"],
        "Job file": "batch_size: 4",
        "Logs": f"449 {MARKUP}",
    }.items():
        go_to(page, tab)
        expect(page.locator("nav + div")).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, tab
        assert page.locator("main b, main img[src=x]").count() == 0

    lines = page.get_by_role("log").locator(".text")
    for shown in (200, 400):
        expect(lines).to_have_count(shown)
        page.get_by_role("button", name="Load earlier logs").click()
    expect(lines).to_have_text([line["text"] for line in vlactl("logs", job)])

    go_to(page, "Job file")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    download.value.save_as(tmp_path / "again.yaml")
    assert yaml.safe_load((tmp_path / "again.yaml").read_text())["name"] == MARKUP
    again = vlactl("submit", tmp_path / "again.yaml")
    vlactl("wait", again["id"])
    assert again["job"] == vlactl("status", job)["job"]
    vlactl("rm", again["id"])

    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_role("table", name="Jobs")).to_contain_text(MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_command_job_gets_charts_of_what_it_reports(vlactl, page, tmp_path):
    script = "for step in range(200, 1001, 200): print('step', step, 'reward', step / 8)"
    pattern = r"step (?P<step>\d+) reward (?P<reward>\S+)"
    job = {"command": {"run": [sys.executable, "-c", script], "patterns": [pattern]}}
    (tmp_path / "own.yaml").write_text(json.dumps(job))
    vlactl("wait", vlactl("submit", tmp_path / "own.yaml")["id"])
    page.goto(vlactl("open", "own")["url"])
    label = "reward over steps 200 to 1,000: from 25 to 125"
    expect(chart(page, "reward").locator("canvas")).to_have_attribute("aria-label", label)
    expect(page.get_by_role("region", name="Training").locator("h3")).to_have_text(["reward"])
    go_to(page, "Time")
    expect(page.get_by_role("table", name="Wall time")).to_be_visible()
    assert not re.search("NaN|undefined|Infinity", page.locator("main").text_content())


def test_the_log_keeps_its_place_over_a_switch_of_tabs(vlactl, page, tmp_path):
    def leave_and_return():
        go_to(page, "Events")
        expect(log).to_contain_text("submitted")
        go_to(page, "Logs")
        expect(log).to_contain_text("rank 0")

    script = "seq 150; until [ -e go ]; do sleep 0.1; done; seq 151 300"
    (tmp_path / "chatty.yaml").write_text(json.dumps({"command": {"run": ["sh", "-c", script]}}))
    page.goto(vlactl("open", vlactl("submit", tmp_path / "chatty.yaml")["id"])["url"])
    go_to(page, "Logs")
    log = page.get_by_role("log")
    expect(log.get_by_text("150", exact=True)).to_be_in_viewport()
    leave_and_return()
    (tmp_path / "go").touch()
    expect(log.get_by_text("300", exact=True)).to_be_in_viewport()
    log.evaluate("list => list.scrollTop = 500")
    leave_and_return()
    assert log.evaluate("list => list.scrollTop") == 500


def test_a_large_group_is_compared_whole_and_its_lines_differ(vlactl, page, tmp_path):
    (tmp_path / "job.yaml").write_text("{command: {run: ['true']}, resources: {labels: [moon]}}")
    axes = ["max_restarts=1,2", "command.run.1=" + ",".join(map(str, range(30)))]
    vlactl("submit", tmp_path / "job.yaml", "--group=large", *(f"--sweep={axis}" for axis in axes))
    vlactl("cancel", "large")
    page.goto(vlactl("open", "large")["url"])
    expect(page.locator("main")).to_contain_text("the first 30 of 60 jobs")
    expect(page.locator("main")).to_contain_text("vlactl compare large")
    expect(page.get_by_role("columnheader", name="max_restarts")).to_be_visible()
    swatches = page.get_by_role("table", name="Jobs").locator(".swatch")
    assert len(set(swatches.evaluate_all("s => s.map(e => getComputedStyle(e).background)"))) == 30


def test_the_header_and_the_step_keep_to_a_line_on_a_phone(vlactl, page, tmp_path):
    script = """echo '{"step": 15000}' >&$VLA_REPORT_FD"""
    job = {"command": {"run": ["bash", "-c", script], "steps": 15000}}
    (tmp_path / "long.yaml").write_text(json.dumps(job))
    vlactl("wait", vlactl("submit", tmp_path / "long.yaml")["id"])
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(vlactl("open", "long")["url"])
    step = page.locator(".tiles dd").first
    expect(step).to_have_text("15,000 / 15,000")
    for part in (step, *page.locator("header button").all()):
        assert part.bounding_box()["height"] < 35
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_viewer_signs_in_and_is_signed_out_by_a_revoke(vlactl, ended, page):
    token = vlactl("token", "create", "guest", "--role", "viewer")["token"]
    page.goto(f"{site(vlactl)}/#/jobs/{ended[1]}")
    for text, outcome in (("wrong ü", "That token is wrong"), (f" {token}.certificate", "quicker")):
        page.get_by_label("Or paste a viewer's token").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(outcome)
    assert token not in page.evaluate("JSON.stringify(localStorage) + document.cookie")

    vlactl("down")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    vlactl("up")
    expect(page.get_by_role("alert")).to_be_hidden()
    vlactl("token", "revoke", "guest")
    expect(page.locator("main")).to_contain_text("Your access has ended")


def test_open_gives_the_browser_a_private_file(vlactl, ended, page, tmp_path):
    (tmp_path / "browser").write_text('#!/bin/sh\necho "$@" >"$0.new"; mv "$0.new" "$0.args"\n')
    (tmp_path / "browser").chmod(0o755)
    desktop = {"BROWSER": str(tmp_path / "browser"), "DISPLAY": ":99"}
    port = urlsplit(site(vlactl)).port
    over_ssh = plainly(vlactl, "open", **desktop, SSH_CONNECTION="1 2 3 4")
    assert f"ssh -N -L {port}:127.0.0.1:{port} " in over_ssh.stderr
    assert plainly(vlactl, "open", "--no-browser", **desktop).stderr == ""
    assert "Open the link" in plainly(vlactl, "open", DISPLAY=":99", BROWSER="absent").stderr
    assert not (tmp_path / "browser.args").exists()

    plainly(vlactl, "open", *ended, **desktop)
    wait_until((tmp_path / "browser.args").exists)
    file = Path((tmp_path / "browser.args").read_text().strip())
    assert file.stat().st_mode & 0o777 == 0o600
    page.goto(file.as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text("Comparison")


@pytest.mark.quick
def test_the_address_is_printed_without_a_token(vlactl, tmp_path):
    assert re.search(f"Web page +{site(vlactl)} ", plainly(vlactl, "up").stdout)
    (tmp_path / "job.yaml").write_text("{command: {run: ['true']}, resources: {labels: [moon]}}")
    submitted = plainly(vlactl, "submit", tmp_path / "job.yaml")
    job = submitted.stdout.removesuffix("\n")
    assert vlactl("cancel", job)["id"] == job
    assert f"{site(vlactl)}/#/jobs/{job} " in submitted.stderr


@pytest.mark.quick
def test_the_pages_token_only_reads_the_page_and_ends_with_its_holders(vlactl):
    url = site(vlactl)
    own = vlactl("token", "create", "reader", "--role", "viewer")["token"]
    worker = vlactl("token", "create", "node", "--role", "worker")["token"]
    token = as_holder(vlactl, own)("open")["token"]
    assert own not in token
    assert "role worker" in as_holder(vlactl, worker).refusal("open")
    assert "wrong or revoked" in as_holder(vlactl, token).refusal("jobs")

    _, seal, expiry, name = token.split("-")
    changed = [f"pass-{seal}-{int(expiry) + 1}-{name}", f"pass-{seal}-{expiry}-owner"]
    media = json.loads(fetch(f"{url}/api/media-pass/job-1", token).text)
    offers = [own, token, worker, None, media, *changed]
    statuses = [fetch(f"{url}/api/overview", offer).status for offer in offers]
    assert statuses == [200, 200, 403, 401, 401, 401, 401]
    assert json.loads(fetch(f"{url}/api/pass", token).text) == token

    vlactl("token", "revoke", "reader")
    vlactl("token", "create", "reader", "--role", "viewer")
    assert fetch(f"{url}/api/overview", token).status == 401


@pytest.mark.quick
def test_the_port_only_reads_and_only_under_its_own_names(vlactl):
    url, token = site(vlactl), vlactl("open")["token"]
    viewer = vlactl("token", "create", "scraper", "--role", "viewer")["token"]
    assert "default-src 'none'" in fetch(f"{url}/").getheader("Content-Security-Policy")
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        assert fetch(f"{url}/api/overview", token, method).status == 405
    assert fetch(f"{url}/api/overview?limit=1e9", token).status == 400
    assert fetch(f"{url}/api/series?job=%ff", token).status == 404

    assert fetch(f"{url}/", Host="localhost:1").status == 200
    assert "--http_url" in fetch(f"{url}/api/overview", token, Host="other.example").text
    assert fetch(f"{url}/healthz", Host="other.example").status == 200
    for headers in ({"Host": "other.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        offers = (None, token, viewer)
        assert [fetch(f"{url}/metrics", t, **headers).status for t in offers] == [401, 401, 200]


def test_a_coordinator_takes_an_address_and_a_public_url(tmp_path):
    vlactl = Vlactl(tmp_path)
    server = [BUILD / "bin/vla-server", "--port=0", "--http_port=0"]
    run = {"env": vlactl.environment, "text": True, "stdout": subprocess.PIPE}
    for flag in ("--http_url=runs.example", "--http_listen=everywhere"):
        refused = subprocess.run([*server, flag], stderr=subprocess.PIPE, **run)
        assert refused.returncode == 1
        assert flag.partition("=")[0] in refused.stderr
    flags = ["--http_listen=127.0.0.2", "--http_url=https://Runs.example/vla/"]
    with subprocess.Popen([*server, *flags], **run) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            assert site(vlactl) == "https://Runs.example/vla"
            port = json.loads((tmp_path / "server.json").read_text())["http_port"]
            assert fetch(f"http://127.0.0.2:{port}/", Host="runs.example").status == 200
        finally:
            process.terminate()


def test_only_a_jobs_own_media_can_be_fetched(vlactl, ended, tmp_path):
    job, other = ended
    url, token = site(vlactl), vlactl("open")["token"]
    evaluation = next(one for one in vlactl("evals", job) if one["suite"] == "own")
    folder = next(Path(path).parent for path in evaluation["media"] if path.endswith("page.html"))

    def medium(name, of=job, **headers):
        key = json.loads(fetch(f"{url}/api/media-pass/{of}", token).text)
        return fetch(f"{url}/media/{job}/{key}/{evaluation['id']}/{name}", **headers)

    nested = quote("in/a #1%.txt")
    assert medium(nested).text == "0123456789"
    part = medium(nested, Range="bytes=2-4")
    assert (part.status, part.text, part.getheader("Content-Range")) == (206, "234", "bytes 2-4/10")
    assert medium(nested, Range="bytes=10-").status == 416
    assert medium("page.html").getheader("Content-Type") == "application/octet-stream"
    assert medium("page.html", of=other).status == 403
    assert fetch(f"{url}/media/{job}/{token}/{evaluation['id']}/page.html").status == 403

    (tmp_path / "a #1%.txt").write_text("private")
    (folder / "unlisted.txt").write_text("private")
    for name in ("link.txt", "pipe.txt"):
        (folder / name).unlink()
    (folder / "link.txt").symlink_to(tmp_path / "a #1%.txt")
    os.mkfifo(folder / "pipe.txt")
    (folder / "in").rename(folder / "was")
    (folder / "in").symlink_to(tmp_path)
    outside = ["../../../../token", "%2e%2e/%2e%2e/%2e%2e/%2e%2e/token", quote(str(tmp_path))]
    for name in ["unlisted.txt", "link.txt", "pipe.txt", nested, "page.html%00", "", *outside]:
        assert medium(name).status == 404, name
    folder.rename(tmp_path / "moved")
    folder.symlink_to(tmp_path / "moved")
    assert medium("page.html").status == 404
