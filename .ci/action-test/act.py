"""Runs a file of examples/workflows, unchanged, under act against the loopback GitHub."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from github import REPOSITORY, TOKEN, GitHub, Json, git, user

HERE = Path(__file__).resolve().parent
WORKFLOWS = HERE.parent.parent / "examples" / "workflows"


@dataclass
class Run:
    # "success" or "failure" for each job that was not skipped.
    jobs: dict[str, str]
    # What the steps have set as outputs.
    outputs: dict[str, str]
    log: str


@dataclass
class Act:
    github: GitHub
    # A copy of the Action's files, and the version by which the examples call it.
    action: Path
    version: str
    notes: Path

    def run(self, workflow: str, event: str, sender: str, payload: Json, *flags: str, ref: str = "refs/heads/main") -> Run:
        """Each run has a home folder and a workspace of its own, so only the remote carries anything over."""
        text = (WORKFLOWS / workflow).read_text()
        # act has one token for all jobs, so it gets what any of them asks for.
        self.github.permissions = set(re.findall(r"^ +([a-z-]+): (read|write)$", text, re.MULTILINE))
        actions = {f"OWNER/visidog@v{self.version}": self.action}
        for name, tag in re.findall(r"uses: actions/(\S+)@(\S+)", text):
            actions[f"actions/{name}@{tag}"] = HERE / "stand-ins" / name
        variables = {
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_API_URL": f"{self.github.url}/api/v3",
            "GITHUB_GRAPHQL_URL": f"{self.github.url}/api/graphql",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_REF": ref,
            "NOTES": str(self.notes),
        }
        with tempfile.TemporaryDirectory() as home:
            # act warns at every step if it is not started in a repository.
            git(Path(home), "init", "--initial-branch=main")
            git(Path(home), "commit", "--allow-empty", "--message=Empty")
            event_file = Path(home, "event.json")
            event_file.write_text(json.dumps(payload | {"sender": user(sender), "repository": self.github.repository}))
            command = ["act", event, "--workflows", str(WORKFLOWS / workflow), "--eventpath", str(event_file)]
            command += ["--actor", sender, "--secret", f"GITHUB_TOKEN={TOKEN}", "--json", *flags]
            command += ["--platform", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"]
            command += ["--no-cache-server", "--no-skip-checkout", "--action-offline-mode", "--use-new-action-cache"]
            command += [f"--local-repository={name}={folder}" for name, folder in actions.items()]
            command += [f"--env={name}={value}" for name, value in variables.items()]
            environment = {"PATH": os.environ["PATH"], "HOME": home, "ACT_DISABLE_VERSION_CHECK": "1"}
            ended = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, check=False)

        records = [json.loads(line) for line in ended.stdout.splitlines() if line.startswith("{")]
        run = Run(
            jobs={record["jobID"]: record["jobResult"] for record in records if "jobResult" in record},
            outputs={record["name"]: record["arg"] for record in records if record.get("command") == "set-output"},
            log="\n".join(record["msg"].rstrip() for record in records) + ended.stderr,
        )
        print(f"--- {workflow} on {event} by {sender}\n{run.log}")
        assert (ended.returncode != 0) == ("failure" in run.jobs.values()), "act itself failed"
        return run
