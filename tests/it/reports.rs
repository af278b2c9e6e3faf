//! The Markdown, HTML and JUnit reports.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::support::{CONTRACT, Scenario, assert_holds, assert_lacks};

const MARKUP: &str = "<script>alert(1)</script> <img src=x> ![a](b) [c](d) a|b ``` **e** @someone #12 ]]> \"q\" &amp;";

fn report(scenario: &Scenario, format: &str) -> String {
    scenario.visidog(&["report", "--format", format]).exits(0).stdout
}

fn with_judged() -> Scenario {
    let contract = CONTRACT.replace("passes\n", "passes\n- [ ] C2: It reads well\n");
    let verdict =
        r#"{"verdict": "GOAL_VERIFIED", "criteria": [{"id": "C2", "satisfied": true, "evidence": "answer.txt:1"}]}"#;
    Scenario::solvable().goal(&contract).reply("verifier", verdict).commit()
}

/// The iteration's entry on the page.
fn entry(page: &str, iteration: u32) -> &str {
    page.split_once(&format!("id=\"iteration-{iteration}\"")).unwrap().1.split("</details>").next().unwrap()
}

/// Each test case's class and the name of its child element.
fn cases(scenario: &Scenario) -> Vec<String> {
    let xml = report(scenario, "junit");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let all = |name: &'static str| document.descendants().filter(move |node| node.has_tag_name(name));
    for (attribute, element) in [("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")] {
        assert_eq!(all("testsuite").next().unwrap().attribute(attribute).unwrap(), all(element).count().to_string());
    }
    let describe = |case: roxmltree::Node| {
        format!("{} {}", case.attribute("classname").unwrap(), case.first_element_child().unwrap().tag_name().name())
    };
    all("testcase").map(describe).collect()
}

#[test]
fn a_complete_run_keeps_proved_and_judged_apart() {
    let scenario = with_judged();
    scenario.run().exits(0);
    let markdown = report(&scenario, "md");
    assert_eq!(markdown, scenario.read("goals/g/SESSION_TIME_REPORT.md"));
    for part in [
        "**COMPLETE**",
        "1 of 2 criteria proved by a command, 1 only judged",
        "| proved (HIGH) | C1: The check passes |",
        "| judged | C2: It reads well | answer.txt:1 |",
        "| unknown | unknown |",
        "```mermaid\ngantt\n",
        "  iteration 1 :2000-01-01 00:",
        "## Time by activity",
        "## Sessions",
        "| verify commands | clean checkout |",
    ] {
        assert_holds(&markdown, part);
    }
    let page = report(&scenario, "html");
    assert_holds(&page, "The cost is unknown");
    assert_holds(entry(&page, 1), "<span class=\"del\">-0</span><span class=\"add\">+42</span>");
    assert_holds(&page, "<title>start: failing</title>");
    assert_holds(&page, "<title>1: judged</title>");
    assert_lacks(&(markdown + &page), "$0");
    assert_eq!(cases(&scenario), ["g.proved system-out", "g.judged system-out", "g.checks system-out"]);
}

#[test]
fn a_blocked_run_opens_with_the_question_the_options_and_the_command() {
    let blocked = r#"{"status": "blocked", "blocker": {"reason": "Which port?", "options": ["Use 80", "Use 8080"]}}"#;
    let scenario = with_judged().reply("worker", blocked);
    scenario.run().exits(3);
    let first_screen = report(&scenario, "md").lines().take(25).collect::<Vec<_>>().join("\n");
    for part in
        ["Which port?", "**A.** Use 80", "**B.** Use 8080", "**C.** ", "visidog resume g --until-complete --answer"]
    {
        assert_holds(&first_screen, part);
    }
    assert_holds(report(&scenario, "html").split("</header>").next().unwrap(), "<li>Use 8080</li>");
    assert_eq!(cases(&scenario), ["g.proved failure", "g.judged skipped", "g.checks failure", "g.run failure"]);
}

#[test]
fn a_failed_run_names_its_best_iteration_and_the_rewind_works() {
    let contract = "# GOAL: Two\n\n## Completion Criteria\n\n- C1: One\n  - Proof: `grep -qx 2 answer.txt`\n- C2: Never\n  - Proof: `echo the widget is missing; false`\n\n## Plan\n\n- [ ] a\n- [ ] b\n- [ ] c\n- [ ] d\n";
    let scenario = Scenario::red().config("").goal(contract).commit().worker("echo $CALL > answer.txt");
    scenario.run_with(&["--max-iterations", "3"]).exits(1);
    for format in ["md", "html"] {
        for part in ["The best iteration was 2", "visidog rewind 2 g", "--max-iterations 6", "the widget is missing"] {
            assert_holds(&report(&scenario, format), part);
        }
    }
    assert_holds(entry(&report(&scenario, "html"), 2), ">best<");
    scenario.visidog(&["rewind", "2", "g"]).exits(0);
    assert_eq!(scenario.read("answer.txt"), "2\n");
}

#[test]
fn green_proofs_in_an_unfinished_run_do_not_look_green() {
    let scenario = Scenario::solvable().reply("phase-planner", r#"{"steps": ["One", "Two"]}"#);
    scenario.visidog(&["run", "--max-steps", "1"]).exits(4);
    assert_eq!(cases(&scenario), ["g.proved system-out", "g.checks system-out", "g.run failure"]);
}

#[test]
fn a_check_that_was_red_before_and_is_not_required_is_skipped() {
    let scenario = Scenario::solvable().also("  lint: { command: 'false', required: false }").commit();
    scenario.run().exits(0);
    assert_eq!(cases(&scenario), ["g.proved system-out", "g.checks system-out", "g.checks skipped"]);
    assert_holds(&report(&scenario, "md"), "lint (failed before the run too; not required)");
}

#[test]
fn cost_and_tokens_are_shown_by_turn_with_cached_ones_apart() {
    let claude = r#"#!/bin/bash
printf '{"type":"result","result":"%s","total_cost_usd":0.25,"modelUsage":{"m":{"inputTokens":1000,"outputTokens":500,"cacheReadInputTokens":7000}}}\n' "$("$NOTES/agent.sh")"
"#;
    let scenario =
        Scenario::solvable().goal(&format!("{CONTRACT}\n## Plan\n\n- [ ] Fix it\n")).script("bin/claude", claude);
    let path = format!("{}/bin:{}", scenario.dir.display(), std::env::var("PATH").unwrap());
    let scenario = scenario.env("PATH", path).commit();
    scenario.run_with(&["--agent", "claude"]).exits(0);
    let markdown = report(&scenario, "md");
    assert_holds(&markdown, "| 3,000 (and 14,000 cached) | $0.50 |");
    assert_holds(&markdown, "| 1,500 | 7,000 | $0.25 |");
    assert_holds(&report(&scenario, "html"), "aria-label=\"Cumulative cost: $0.50\"");
}

#[test]
fn text_stays_text_in_every_format() {
    let reply = serde_json::json!({"status": "blocked", "summary": MARKUP, "blocker": {"reason": format!("{MARKUP} https://example.invalid GH-7"), "options": [format!("# {MARKUP}")]}});
    let scenario = Scenario::red()
        .file("output.txt", format!("{MARKUP}\n```\n# heading\n::error::loud\n\u{1}\u{8}\u{ffff}\n"))
        .check("cat output.txt; false")
        .goal(&CONTRACT.replace("The check passes", "Shows `a|<b>` to @someone").replace("Pass", "Fix #12 & `<i>`"))
        .reply("phase-planner", &serde_json::json!({"steps": [MARKUP]}).to_string())
        .worker(&format!("cp output.txt '<b>.txt'; cat <<'END'\n{reply}\nEND"))
        .commit();
    scenario.run().exits(3);

    let (markdown, mut prose, mut in_block) = (report(&scenario, "md"), String::new(), false);
    for event in Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) | Event::InlineHtml(_) => {
                panic!("{event:?} in {markdown}")
            }
            Event::Html(html) => assert!(html.starts_with("<!-- "), "{html}"),
            Event::Start(tag) => in_block = matches!(tag, Tag::CodeBlock(_)),
            Event::Text(text) if !in_block => prose += &text,
            _ => {}
        }
    }
    assert_holds(&prose.replace('\u{200b}', ""), &format!("# {MARKUP}"));
    ["@someone", "#12", "GH-7", "://", "heading"].iter().for_each(|live| assert_lacks(&prose, live));

    let page = report(&scenario, "html");
    ["<script", "<img", "<b>.txt", "<i>`", "href=", "url("].iter().for_each(|live| assert_lacks(&page, live));
    assert_holds(entry(&page, 1), "&lt;b&gt;.txt");

    let xml = report(&scenario, "junit");
    let document = roxmltree::Document::parse(&xml).unwrap();
    assert_holds(document.descendants().find(|node| node.has_tag_name("failure")).unwrap().text().unwrap(), MARKUP);
    assert_lacks(&[markdown, page, xml].concat(), "\n::error");
}

#[test]
fn the_page_shows_reverted_changes_and_proof_output_but_no_secret() {
    let worker =
        r#"echo "key=$DEPLOY_TOKEN" > settings.txt; echo DB=unknown-to-the-runner > .env; echo x > locked.txt"#;
    let scenario = Scenario::red()
        .check("echo wanted 42; false")
        .also("protect: [locked.txt]")
        .env("DEPLOY_TOKEN", "dummy-0123456789")
        .worker(worker)
        .commit();
    scenario.run_with(&["--max-iterations", "1"]).exits(1);
    let page = report(&scenario, "html");
    for part in ["key=[redacted DEPLOY_TOKEN]", ".env (added): not shown", "Reverted</b> locked.txt", "<pre>wanted 42"]
    {
        assert_holds(entry(&page, 1), part);
    }
    assert_lacks(&page, "dummy-0123456789");
    assert_lacks(&page, "unknown-to-the-runner");
}

#[test]
fn reports_write_nothing_even_in_a_clone_without_snapshots() {
    let scenario = Scenario::solvable();
    let unchanged_by_reports = || {
        let files = || scenario.sh("ls -lAR . && find . -type f -exec cksum {} +");
        let before = files();
        let [_, page, _] = ["md", "html", "junit"].map(|format| report(&scenario, format));
        assert_eq!(files(), before);
        page
    };
    assert_holds(&unchanged_by_reports(), "The goal has not run yet.");
    scenario.run().exits(0);
    assert_holds(&unchanged_by_reports(), "+42");
    scenario.sh("rm -r $(cat .git/visidog-state)");
    assert_holds(
        entry(&unchanged_by_reports(), 1),
        "Changed answer.txt. The snapshots are pruned, or on another machine.",
    );
}

#[test]
fn a_report_can_be_read_while_the_run_holds_the_lock() {
    let worker = format!("{} report --format html > $NOTES/page; echo 42 > answer.txt", crate::support::BINARY);
    let scenario = Scenario::red().worker(&worker);
    scenario.run().exits(0);
    assert_holds(&scenario.note("page"), "The run is under way.");
}

#[test]
#[ignore = "slow"]
fn the_markdown_of_a_long_run_lists_only_the_latest() {
    let steps: String = (1..=70).map(|step| format!("- [ ] Step {step}\n")).collect();
    let scenario = Scenario::red()
        .goal(&format!("{CONTRACT}\n## Plan\n\n{steps}"))
        .also("execution: { max_steps_per_session: 2 }");
    let scenario = scenario.commit().worker("echo x$CALL > answer.txt");
    scenario.run_with(&["--max-iterations", "64"]).exits(1);
    let markdown = report(&scenario, "md");
    assert_eq!(markdown.matches("The last 30 of ").count(), 3);
    assert_holds(&markdown, "  iterations 1 to 3 :");
    assert!(markdown.lines().count() < 230, "{markdown}");
}
