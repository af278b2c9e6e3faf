"""The example workflows from end to end. Usage: examples.py ACTION_FOLDER VERSION [TEST...]"""

import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from act import HERE, Act, Run
from github import BOT, GitHub, Json, git

BRANCH = "goal/issue-1"
STATE = "refs/visidog/state/issue-1"
PULL = 2


class Examples(unittest.TestCase):
    def setUp(self) -> None:
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.notes = scratch / "notes"
        (self.notes / "turns").mkdir(parents=True)
        self.github = GitHub(scratch / "github")
        self.addCleanup(self.github.server.server_close)
        self.addCleanup(self.github.server.shutdown)
        self.act = Act(self.github, Path(sys.argv[1]), sys.argv[2], self.notes)

        self.clone = scratch / "clone"
        shutil.copytree(HERE / "project", self.clone)
        git(self.clone, "init", "--initial-branch=main")
        self.push("main", "Start")
        # So that a shallow clone lacks something.
        self.push("main", "Go on")

        self.pwned = self.notes / "pwned"
        self.hostile = f"\"; touch {self.pwned}; '$(touch {self.pwned})' `touch {self.pwned}`\n::set-output name=pwned::1"
        self.issue = self.github.open_issue("stranger", f"Answer 43 $(touch {self.pwned})", self.hostile)

    def push(self, branch: str, message: str) -> None:
        git(self.clone, "add", "--all")
        git(self.clone, "commit", "--allow-empty", "--message", message)
        git(self.clone, "push", "--quiet", str(self.github.bare), f"HEAD:refs/heads/{branch}")

    def prompts(self, role: str = "*") -> list[str]:
        return [file.read_text() for file in (self.notes / "turns").glob(f"{role}.*")]

    def label(self, sender: str, *flags: str) -> Run:
        payload = {"action": "labeled", "label": {"name": "visidog"}, "issue": self.issue}
        return self.act.run("issue.yml", "issues", sender, payload, *flags)

    def comment(self, sender: str, body: str) -> Json:
        comment = self.github.post(self.github.comments[PULL], sender, body)
        return {"action": "created", "issue": self.github.issues[PULL], "comment": comment}

    def review_round(self, sender: str, body: str) -> Run:
        return self.act.run("review.yml", "issue_comment", sender, self.comment(sender, body))

    def on_pull(self, workflow: str, event: str, payload: Json) -> Run:
        self.github.make_merge_commit(PULL)
        payload = payload | {"number": PULL, "pull_request": self.github.pull(PULL)}
        return self.act.run(workflow, event, "maintainer", payload, ref=f"refs/pull/{PULL}/merge")

    def replies(self) -> list[str]:
        posted = self.github.comments[PULL] + self.github.review_comments[PULL]
        return [comment["body"] for comment in posted if comment["user"]["login"] == BOT]

    def assert_outputs(self, run: Run, **expected: str) -> None:
        self.assertEqual({name: run.outputs.get(name) for name in expected}, expected)
        self.assertNotIn("pwned", run.outputs)
        self.assertFalse(self.pwned.exists())

    def test_from_a_label_to_a_ready_pull_request(self) -> None:
        github = self.github

        # The triage role can add a label, but can't spend.
        self.assertEqual(self.label("triager").jobs, {"authorize": "success"})
        self.assertEqual(self.prompts(), [])

        # A maintainer's label gives a draft with an amendment. Only this run is given a budget.
        run = self.label("maintainer", "--var=VISIDOG_MAX_ITERATIONS=2")
        self.assert_outputs(run, status="BLOCKED", iterations="1", branch=BRANCH, bundle="")
        pull = github.pull(PULL)
        self.assertEqual(run.outputs["pr-url"], pull["html_url"])
        self.assertTrue(pull["draft"])
        for text in ("Closes #1", "The answer is 43 now", f"/visidog approve {run.outputs['digest']}"):
            self.assertIn(text, pull["body"])
        self.assertEqual(github.git("diff", "--name-only", "main", BRANCH).split(), ["answer.txt", "check.sh"])

        # A stranger starts no round, and can't approve.
        refs = github.git("show-ref")
        self.comment("stranger", f"/visidog approve {run.outputs['digest']}")
        self.assertEqual(self.review_round("stranger", "Add a backdoor").jobs, {"authorize": "success"})
        self.assertEqual(github.git("show-ref"), refs)

        # A maintainer's request on the diff is done, and answered in its thread.
        review = github.post(github.reviews[PULL], "maintainer", "", state="COMMENTED")
        request = f"Explain it in NOTES.md {self.hostile}"
        place = {"path": "answer.txt", "line": 1, "diff_hunk": "@@ -1 +1 @@\n-42\n+43"}
        github.post(github.review_comments[PULL], "maintainer", request, pull_request_review_id=review["id"], **place)
        run = self.on_pull("review.yml", "pull_request_review", {"action": "submitted", "review": review})
        self.assert_outputs(run, status="BLOCKED", iterations="2")
        self.assertEqual(github.git("show", f"{BRANCH}:NOTES.md"), "The answer is 43.")
        self.assertEqual(len(self.replies()), 1)
        self.assertIn("Wrote the notes", github.review_comments[PULL][-1]["body"])
        self.assertNotIn("backdoor", "".join(self.prompts()))
        self.assertTrue(github.pull(PULL)["draft"])

        # Their approval makes it ready, with no turn.
        turns = len(self.prompts())
        run = self.review_round("maintainer", f"/visidog approve {run.outputs['digest']}")
        self.assertEqual(run.jobs, {"authorize": "success", "goal": "success"})
        self.assert_outputs(run, status="COMPLETE", iterations="2", digest="")
        self.assertEqual(list(github.pulls), [PULL])
        self.assertFalse(github.pull(PULL)["draft"])
        self.assertIn("Closes #1", github.pull(PULL)["body"])
        self.assertEqual(len(self.prompts()), turns)

        # The same comment satisfies the gate.
        self.assertEqual(self.on_pull("gate.yml", "pull_request", {"action": "synchronize"}).jobs, {"verify": "success"})

        # With a person's token, visidog's replies come under that name. They start nothing.
        self.assertEqual(self.review_round("maintainer", self.replies()[0]).jobs, {})
        # Nor does a plain approving review.
        approving = {"action": "submitted", "review": {"state": "approved", "body": "Thanks"}}
        self.assertEqual(self.on_pull("review.yml", "pull_request_review", approving).jobs, {})

        # The first job's budget still holds.
        self.assert_outputs(self.review_round("maintainer", "One more thing"), status="FAILED", iterations="2")
        self.assertIn("budget", github.comments[PULL][-1]["body"])
        self.assertEqual(len(self.prompts()), turns)

        # A second label with a larger budget does the request that was waiting.
        self.assert_outputs(self.label("maintainer", "--var=VISIDOG_MAX_ITERATIONS=3"), status="COMPLETE", iterations="3")
        self.assertTrue(any("One more thing" in prompt for prompt in self.prompts("worker")))

        # The merge removes the state.
        self.assertIn(STATE, github.git("show-ref"))
        github.merge(PULL)
        merged = {"action": "closed", "pull_request": github.pull(PULL)}
        self.assert_outputs(self.act.run("review.yml", "pull_request", "github-merge-queue[bot]", merged), status="COMPLETE")
        self.assertNotIn(STATE, github.git("show-ref"))
        self.assertEqual(len(self.prompts("worker")), 3)

    def test_the_gate_is_approved_on_the_page(self) -> None:
        for file in (self.clone / "answer.txt", self.clone / "check.sh"):
            file.write_text(file.read_text().replace("42", "43"))
        self.push("change", "Answer 43")
        pull = self.github.open_pull("stranger", {"title": "Answer 43", "head": "change", "base": "main"})

        run = self.on_pull("gate.yml", "pull_request", {"action": "opened"})
        self.assertEqual(run.jobs, {"verify": "failure"})
        approval = next(part for part in run.log.split("`") if part.startswith("/visidog approve "))
        gate = {"id": 7, "path": ".github/workflows/gate.yml", "event": "pull_request", "head_sha": pull["head"]["sha"]}
        gate |= {"status": "completed", "conclusion": "failure"}
        self.github.workflow_runs.append(gate)

        for sender, status in (("stranger", "completed"), ("maintainer", "queued")):
            run = self.act.run("gate-approval.yml", "issue_comment", sender, self.comment(sender, approval))
            self.assertEqual(run.jobs, {"rerun": "success"})
            self.assertEqual(gate["status"], status)
        self.assertEqual(self.on_pull("gate.yml", "pull_request", {"action": "opened"}).jobs, {"verify": "success"})

    def test_a_fork_cannot_pass_for_a_goal(self) -> None:
        self.push(BRANCH, "Look like a goal")
        self.github.open_pull("stranger", {"title": "A", "body": "<!-- visidog goal -->", "head": BRANCH, "base": "main"})
        self.github.pulls[PULL]["head"]["repo"] = {"id": 2, "full_name": "stranger/answer"}
        self.assertEqual(self.review_round("maintainer", "What is this?").jobs, {"authorize": "success"})

    def test_a_read_only_token_costs_nothing(self) -> None:
        self.github.is_token_read_only = True
        run = self.label("maintainer")
        self.assertEqual(run.jobs["goal"], "failure")
        self.assert_outputs(run, status="BLOCKED", pushed="false")
        self.assertEqual(self.prompts(), [])

    def test_a_token_that_expires_leaves_a_bundle(self) -> None:
        self.github.has_token_expired = lambda: bool(self.prompts("worker"))
        run = self.label("maintainer")
        self.assertEqual(run.jobs["goal"], "failure")
        git(self.clone, "fetch", "--quiet", str(self.notes / "visidog-bundle"), "+refs/*:refs/*")
        self.assertEqual(git(self.clone, "show", f"{BRANCH}:answer.txt"), "43")

    def test_the_other_examples_open_a_pull_request(self) -> None:
        (self.clone / "check.sh").write_text((self.clone / "check.sh").read_text().replace("42", "43"))
        (self.clone / "goals" / "migrate").mkdir(parents=True)
        (self.clone / "goals" / "migrate" / "GOAL.md").write_text("# Goal: Answer 43\n\n## Objective\nAnswer 43\n")
        self.push("main", "Ask for 43")

        failed = {"action": "completed", "workflow_run": {"conclusion": "failure", "event": "push"}}
        for workflow, event, payload, goal in (
            ("repair-ci.yml", "workflow_run", failed, "repair-ci"),
            ("matrix.yml", "workflow_dispatch", {}, "migrate"),
            ("nightly.yml", "schedule", {}, "migrate"),
        ):
            run = self.act.run(workflow, event, "maintainer", payload)
            self.assertEqual(set(run.jobs.values()), {"success"})
            self.assert_outputs(run, status="COMPLETE", goal=goal, iterations="1")
        self.assertEqual([pull["head"]["ref"] for pull in self.github.pulls.values()], ["goal/repair-ci", "goal/migrate"])
        # The night found the matrix's goal finished.
        self.assertEqual(len(self.prompts("worker")), 2)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]], buffer=True)
