//! Spells the names of classes as Java does, and alike in every run.

use std::sync::LazyLock;

use regex::Regex;

/// The classes that are made at run time. What follows each of these is a counter or a hash.
static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        ( \$\$Lambda | \.\$Proxy | \.Generated(?:Method|Constructor|SerializationConstructor)Accessor ) \$?[0-9]+ $
        | ( \$\$(?:Enhancer|FastClass)By(?:Spring)?CGLIB | \$HibernateProxy | \$MockitoMock ) \$ .*
        | ^( jdk\.proxy ) [0-9]+
        | ^( jdk\.jfr\.internal\.handlers\.EventHandler ) [0-9]+ _ .*";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Turns `demo/Shop$Cart` into `demo.Shop$Cart`, and `[[I` into `int[][]`.
pub fn class_name(symbol: &str) -> String {
    let element = symbol.trim_start_matches('[');
    let dimensions = symbol.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => element.strip_prefix('L').and_then(|name| name.strip_suffix(';')).unwrap_or(element),
    };
    let dotted = without_address(element).replace('/', ".");
    GENERATED.replace_all(&dotted, "$1$2$3$4").into_owned() + &"[]".repeat(dimensions)
}

/// A hidden class ends in an address or a hash, as in `Shop$$Lambda+0x00007f81.543846639`. No other part of a Java name
/// begins with a digit.
fn without_address(name: &str) -> &str {
    let is_suffix = |pair: &[u8]| matches!(pair, [b'+' | b'.' | b'/', b'0'..=b'9']);
    name.as_bytes().windows(2).position(is_suffix).map_or(name, |index| &name[..index])
}

/// JFR does not name source files. Line numbers count within the file of the outermost class, so its path stands for it.
pub fn file_label(class: &str) -> String {
    let simple_start = class.rfind('.').map_or(0, |dot| dot + 1);
    let inner_start = class[simple_start..].match_indices('$').map(|(index, _)| index).find(|index| *index > 0);
    class[..inner_start.map_or(class.len(), |index| simple_start + index)].replace('.', "/")
}
