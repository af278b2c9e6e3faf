//! Tests the shell parser, and that any text can be instrumented.

use proptest::prelude::*;

use super::*;

/// Writes each command as its first word only, to show how the commands are grouped.
fn outline(source: &str) -> String {
    let pipeline = |pipeline: &Pipeline| {
        let names: Vec<String> =
            pipeline.stages.iter().map(|stage| stage.argv().first().cloned().unwrap_or("_".into())).collect();
        format!("{}{}", if pipeline.negation.is_some() { "!" } else { "" }, names.join("|"))
    };
    let statement = |statement: &Statement| statement.pipelines.iter().map(pipeline).collect::<Vec<_>>().join(" ");
    parse(source).expect(source).iter().map(statement).collect::<Vec<_>>().join("; ")
}

#[test]
fn commands_are_grouped_as_a_shell_groups_them() {
    for (source, expected) in [
        ("! a | b", "!a|b"),
        ("a && b 2>&1 | c | d >out", "a b|c|d"),
        ("a <<EOF | b && c\nDon't\nEOF\nd", "a|b c; d"),
        ("a |\n  # why\n  b ||\n  c", "a|b c"),
        ("X=1 'a b' c; [[ -f x ]]; (( 1 )); y=$(z)", "a b; test; test; _"),
    ] {
        assert_eq!(outline(source), expected, "{source}");
    }
}

#[test]
fn what_is_not_understood_is_not_guessed() {
    for source in [
        "if",
        "echo 'open",
        "! { a; }",
        "time (a)",
        &"(".repeat(5000),
        &format!("{}a{}", "$(".repeat(900), ")".repeat(900)),
    ] {
        assert!(parse(source).is_none(), "{source:.20}");
    }
    let script =
        InstrumentedScript::new("! { a; }\nb", DecidedBy::ExitCode).prepare(std::path::Path::new("/unused")).unwrap();
    assert!(script.starts_with("set -e; ") && script.contains("pipefail"), "{script}");
}

#[test]
fn words_lose_their_quotes_and_keep_their_variables() {
    let statements = parse(r#"sh "$DIR/a b.sh" ${X:-y} 'c'\ d >out e"#).unwrap();
    let stage = stages(&statements)[0];
    assert_eq!(stage.argv(), ["sh", "*/a b.sh", "*", "c d", "e"]);
    assert_eq!(stage.words[2].parts, [WordPart::Variable { name: "X".into(), default: Some("y".into()) }]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_is_watched_without_a_panic(
        pieces in prop::collection::vec(prop::sample::select(
            ["a ", "grep é ", "| ", "&& ", "|| ", "; ", "\n", "! ", "$(", ")", "`", "'", "\"", "<<E\n", "E\n", "{ ", "} ", "( ", "& ", "2>&1 ", "x="].to_vec()
        ), 0..14)
    ) {
        let source = pieces.concat();
        let scratch = tempfile::tempdir().unwrap();
        let script = InstrumentedScript::new(&source, DecidedBy::ExitCode).prepare(scratch.path()).unwrap();
        prop_assert!(script.len() >= source.len());
    }
}
