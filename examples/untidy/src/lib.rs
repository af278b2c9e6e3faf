//! Word statistics. The tests pass, but clippy and rustfmt both object.

pub fn longest(text: &str) -> Option<&str> {
    let words: Vec<&str> = text.split_whitespace().collect();
    if words.len() == 0 { return None; }
    return words.into_iter().max_by_key(|word| word.chars().count());
}

pub fn is_shouted(word: &str)->bool {
    let has_lowercase = word.chars().any(|letter| letter.is_lowercase());
        has_lowercase == false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_longest_word() {
        assert_eq!(longest("a quick fox"),Some("quick"));
        assert_eq!(longest(" "), None);
    }

    #[test]
    fn hears_shouting() {
        assert_eq!(is_shouted("STOP"), true);
        assert_eq!(is_shouted("Stop"), false);
    }
}
