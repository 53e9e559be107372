//! Splits and quotes a command as a shell would.

/// Stands for each of a shell's `;`, `&`, `|` and brackets. It ends a program's options too.
pub const SEPARATOR: &str = "--";
pub const APPEND: &str = ">>";

/// Replaces the script of each `sh -c` by its words. Variables are not expanded.
pub fn flatten(command: &[String]) -> Vec<String> {
    let takes_script = |word: &str| {
        word.strip_prefix('-').is_some_and(|flags| flags.ends_with('c') && flags.chars().all(char::is_alphabetic))
    };
    let mut words = Vec::new();
    for (index, word) in command.iter().enumerate() {
        if index > 0 && takes_script(&command[index - 1]) {
            words.extend(flatten(&split(word)));
        } else {
            words.push(word.clone());
        }
    }
    words
}

/// The name of a program without its folder.
pub fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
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
            (None, '\'' | '"') => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            (None, '>') if letters.next_if_eq(&'>').is_some() => {
                words.extend(word.take().into_iter().chain([APPEND.to_owned()]));
            }
            (None, ';' | '&' | '|' | '(' | ')' | '\n') => {
                words.extend(word.take().into_iter().chain([SEPARATOR.to_owned()]))
            }
            (None, ' ' | '\t' | '<' | '>') => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    words
}

/// The command as one would type it into a shell, cut where it would crowd out the rest of the metadata.
pub fn quote(words: &[String]) -> String {
    const MAX_BYTES: usize = 32 << 10;
    let quote = |word: &String| {
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
        if is_plain { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let command = words.iter().map(quote).collect::<Vec<_>>().join(" ");
    if command.len() > MAX_BYTES {
        format!("{}…", &command[..command.floor_char_boundary(MAX_BYTES)])
    } else {
        command
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_script_is_split_as_a_shell_would() {
        let script = r#"a 'b c'"d\"" e\ f '';g>>h && sh -ec 'i "j k"'"#;
        let command = ["bash", "-lc", script, "l m"].map(str::to_owned);
        let words =
            ["bash", "-lc", "a", "b cd\"", "e f", "", "--", "g", ">>", "h", "--", "--", "sh", "-ec", "i", "j k", "l m"];
        assert_eq!(super::flatten(&command), words);
    }
}
