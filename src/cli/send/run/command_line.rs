//! The words of a command, with those of the scripts that it hands to a shell.

/// Stands for each of a shell's `;`, `&`, `|` and brackets. It ends a program's options too.
pub const BREAK: &str = "--";
pub const APPEND: &str = ">>";

/// Nothing is expanded, so a word with a variable in it names no file.
pub fn of(command: &[String]) -> Vec<String> {
    let takes_script = |word: &str| {
        word.strip_prefix('-').is_some_and(|flags| flags.ends_with('c') && flags.chars().all(char::is_alphabetic))
    };
    let mut words = Vec::new();
    for (index, word) in command.iter().enumerate() {
        if index > 0 && takes_script(&command[index - 1]) {
            words.extend(of(&split(word)));
        } else {
            words.push(word.clone());
        }
    }
    words
}

fn split(script: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut letters = script.chars().peekable();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if open == letter => quote = None,
            (None | Some('"'), '\\') => {
                if let Some(escaped) = letters.next().filter(|escaped| *escaped != '\n') {
                    word.get_or_insert_default().push(escaped);
                }
            }
            (None, '\'' | '"') => (quote, word) = (Some(letter), word.or(Some(String::new()))),
            (None, '>') if letters.next_if_eq(&'>').is_some() => {
                words.extend(word.take().into_iter().chain([APPEND.to_owned()]));
            }
            (None, ';' | '&' | '|' | '(' | ')' | '\n') => {
                words.extend(word.take().into_iter().chain([BREAK.to_owned()]))
            }
            (None, ' ' | '\t' | '<' | '>') => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_script_is_split_as_a_shell_would() {
        let script = r#"a 'b c'"d\"" e\ f '';g>>h && sh -ec 'i "j k"'"#;
        let command = ["bash", "-lc", script, "l m"].map(str::to_owned);
        let words =
            ["bash", "-lc", "a", "b cd\"", "e f", "", "--", "g", ">>", "h", "--", "--", "sh", "-ec", "i", "j k", "l m"];
        assert_eq!(super::of(&command), words);
    }
}
