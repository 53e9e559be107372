//! Recognises secrets in text by what stands before them: a telling name, or the start of a URL.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A name with a word that ends in one of these is a secret's, as in `PGPASSWORD` and `SECRET_KEY_BASE`.
#[rustfmt::skip]
const SECRET_WORDS: &[&str] = &[
    "password", "passwd", "passphrase", "secret", "credential", "credentials", "authorization", "apikey", "accesskey",
    "secretkey", "privatekey", "sshpass", "dbpass",
];
/// These have everyday meanings too. They count as a name's last word, and `token` as any, unless one of
/// [`EVERYDAY_CONTEXT`] is there as well.
const AMBIGUOUS_WORDS: &[&str] = &["token", "key", "keys", "pass", "pwd", "pw", "auth", "pat", "cookie", "webhook"];
/// These make an ambiguous word harmless, as in `--no-auth`, `CACHE_KEY` and `time_per_token`.
const EVERYDAY_CONTEXT: &[&str] = &["no", "ask", "max", "min", "num", "per", "sort", "cache", "public", "render"];
/// A name that ends in one of these says something about a secret, and does not hold it.
const PLAIN_LAST_WORDS: &[&str] = &[
    "file", "path", "dir", "stdin", "env", "url", "name", "id", "ids", "type", "count", "length", "len", "limit",
    "size", "ttl", "budget", "ms", "ns",
];

/// Whether a variable, flag, header or key of this name looks as if it holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let Some(last) = words.last() else { return false };
    // Vault's secret id is the secret itself.
    let is_about_a_secret =
        PLAIN_LAST_WORDS.contains(&last.as_str()) && !words.ends_with(&["secret".into(), "id".into()]);
    if name == "PWD" || is_about_a_secret {
        return false;
    }
    let is_ambiguous = AMBIGUOUS_WORDS.contains(&last.as_str()) || words.iter().any(|word| word.ends_with("token"));
    is_unambiguous(name) || (is_ambiguous && !words.iter().any(|word| EVERYDAY_CONTEXT.contains(&word.as_str())))
}

/// Whether the name has one of the [`SECRET_WORDS`], which have no everyday meaning.
pub fn is_unambiguous(name: &str) -> bool {
    words(name).iter().any(|word| SECRET_WORDS.iter().any(|secret| word.ends_with(secret)))
}

/// Whether the value looks like a measurement or a count. That is a secret only under an unambiguous name.
pub fn is_measurement(value: &str) -> bool {
    let number = value.trim_end_matches(|c: char| !c.is_ascii_digit());
    value.len() - number.len() <= 3 && number.parse::<f64>().is_ok() && (number.len() < 6 || number.contains('.'))
}

/// Splits `db_password`, `db-password` and `dbPassword` alike, into lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if previous.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// A secret, and where the text that gives it away begins.
pub struct Found {
    pub context_start: usize,
    pub secret: Range<usize>,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the expression is valid")
}

/// Finds the passwords of `scheme://user:password@host` and of `curl --user user:password`.
pub fn passwords(text: &[u8]) -> impl Iterator<Item = Found> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"://[^\s:/?#"']*:([^\s/"']+)@|curl(?: .*?)? (?:-u|--user)[ =]?['"]?[^\s:'"]*:([^\s'"]+)"#)
    });
    PASSWORD.captures_iter(text).filter_map(|found| {
        Some(Found { context_start: found.get_match().start(), secret: found.get(1).or(found.get(2))?.range() })
    })
}

/// Finds the values of `name=value`, `--name value`, `Name: value` and `"name": "value"` where the name is a secret's.
pub fn named_values(text: &[u8]) -> impl Iterator<Item = Found> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#"([A-Za-z_-][\w.-]*)(=| = |["']?: *| +)"#));
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^(?:(?i:bearer|basic|token) +)?(?:"([^"\n]*)"|'([^'\n]*)'|["']?([^\s&;"']+))"#));
    NAME.captures_iter(text).filter_map(|found| {
        let name = str::from_utf8(&found[1]).ok()?;
        let rest = &text[found.get_match().end()..];
        let is_label = match found[2][0] {
            _ if &found[2] == b" = " => words(name).len() > 1 || !is_everyday_word(name),
            b' ' => name.starts_with('-') && !rest.starts_with(b"-"),
            // Prose such as "unexpected token: }" has a colon too, and so has `token::parse`.
            b':' => !rest.starts_with(b":") && (words(name).len() > 1 || !is_everyday_word(name)),
            _ => true,
        };
        if !is_label || !is_secret_name(name) {
            return None;
        }
        let value = VALUE.captures(rest)?.iter().skip(1).flatten().next()?.range();
        let offset = found.get_match().end();
        let secret = offset + value.start..offset + value.end;
        let is_measurement = str::from_utf8(&text[secret.clone()]).is_ok_and(is_measurement) && !is_unambiguous(name);
        (!secret.is_empty() && !is_measurement).then_some(Found { context_start: found.get_match().start(), secret })
    })
}

fn is_everyday_word(name: &str) -> bool {
    AMBIGUOUS_WORDS.iter().any(|word| name.eq_ignore_ascii_case(word))
}
