//! No bytes may make the readers of the contract and the config panic.

#![no_main]

use std::path::Path;

use visidog::config::Config;
use visidog::contract::{Contract, IntakeCriterion, GoalLocation, read_plan};
use visidog::ids::{CriterionId, GoalId};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = Path::new("goals/g/GOAL.md");
    let config = Config::parse(bytes, Path::new("goal.config.yml")).unwrap_or_default();
    let Ok(contract) = Contract::parse(bytes, path) else { return };
    let _ = contract.validate(&config);
    let _ = read_plan(&GoalLocation { project_dir: "/nonexistent".into(), id: GoalId::new("g"), contract_path: path.into() }, &contract);
    let criterion = IntakeCriterion { id: CriterionId::new("C900"), text: "It holds".into(), check: Some("test".into()), ..IntakeCriterion::default() };
    let _ = contract.with_intake(&[criterion], Default::default());
    for proof in visidog::proof::resolve(&contract, &config).0 {
        let _ = proof.expect.judge(0, &[vec!["1\n"], vec![""]]);
    }
});
