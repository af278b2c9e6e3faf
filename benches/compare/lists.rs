//! Proving a work list of instant items, beside `xargs`.

use crate::support::Scenario;
use crate::{heading, median, ms, peak_memory, row, time};

const PROOFS: [(&str, &str); 2] =
    [(r#"grep -q new "$ITEM""#, "xargs -n 1 grep -q new"), (r#"./check-one.sh "$ITEM""#, "xargs -n 1 ./check-one.sh")];
const AGENT: &str =
    r#"[ $VISIDOG_ROLE = verifier ] && echo GOAL_VERIFIED; for file in $VISIDOG_ITEMS; do echo new > $file; done"#;

fn project(items: usize, content: &str, proof: &str) -> Scenario {
    let scenario = Scenario::empty().script("check-one.sh", "#!/bin/sh\ngrep -q new \"$1\"\n");
    (0..items).for_each(|number| scenario.write(&format!("src/{}/{number}.txt", number / 50), content));
    scenario
        .file("goal.config.yml", format!("agent: {{ command: {} }}\n", serde_json::Value::from(AGENT)))
        .goal(&format!("# GOAL: Migrate\n\n## For each\n\n- Items: `find src -type f`\n- Proof: `{proof}`\n"))
        .commit()
}

pub fn run() {
    heading(&["Items", "Proof", "`verify`", "xargs", "Ratio", "A whole run", "Iterations", "Its peak memory"]);
    for (items, proofs) in [(1000, &PROOFS[..]), (10_000, &PROOFS[..1])] {
        for (proof, xargs) in proofs {
            let done = project(items, "new\n", proof);
            let ours = median(3, || time(&mut done.command(&["verify"]), 0));
            let script = format!("find src -type f | {xargs}");
            let theirs = median(3, || time(done.program("sh").args(["-c", &script]), 0));

            let open = project(items, "old\n", proof);
            let started = std::time::Instant::now();
            let memory = peak_memory(&mut open.command(&["run", "--until-complete"]), 0);
            row(&[
                visidog::text::with_separators(items as u64),
                format!("`{proof}`"),
                ms(ours),
                ms(theirs),
                format!("{:.2}x", ours.as_secs_f64() / theirs.as_secs_f64()),
                ms(started.elapsed()),
                open.status()["iteration"].to_string(),
                memory,
            ]);
        }
    }
}
