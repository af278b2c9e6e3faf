//! The scenario's scripted agent behind a stand-in for Claude Code, so that it has conversations.

use super::Scenario;

/// Each call is a line of `$NOTES/launches`: the role, the conversation, and the cost limit.
const CLAUDE: &str = r#"#!/bin/bash
id=c$$ limit=
while (($#)); do
    case $1 in --resume) id=$2 ;; --max-budget-usd) limit=$2 ;; esac
    shift
done
echo "$VISIDOG_ROLE $id $limit" >> "$NOTES/launches"
[ -e "$NOTES/$id.busy" ] && echo "$id" >> "$NOTES/resumed-in-a-turn"
: > "$NOTES/$id.busy"
echo "{\"type\": \"system\", \"subtype\": \"init\", \"session_id\": \"$id\"}"
said=$("$NOTES/agent.sh")
said=${said//\"/\\\"}
rm "$NOTES/$id.busy"
echo "{\"type\": \"result\", \"result\": \"${said//$'\n'/ }\", \"model_usage_since_last_result\": {\"m\": {\"outputTokens\": 10, \"costUSD\": 1}}}"
"#;

impl Scenario {
    /// Each turn costs $1. Call it once the config is written.
    pub fn with_conversations(self) -> Self {
        let path = format!("{}/bin:{}", self.root().display(), std::env::var("PATH").unwrap());
        self.script("../bin/claude", CLAUDE).env("PATH", path).agent("claude")
    }

    /// The roles of each conversation's turns.
    pub fn conversations(&self) -> Vec<String> {
        let mut all: Vec<(String, Vec<String>)> = Vec::new();
        for line in self.note("launches").lines() {
            let [role, id, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            match all.iter_mut().find(|(known, _)| known == id) {
                Some((_, roles)) => roles.push(role.into()),
                None => all.push((id.into(), vec![role.into()])),
            }
        }
        all.into_iter().map(|(_, roles)| roles.join(" ")).collect()
    }
}
