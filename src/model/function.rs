//! What a function is: a name and a file.

use foldhash::HashMap;

use super::{FrameText, Site};

/// A function's number in a table that one query has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

/// Sites with the same name and file are places in one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function<'a> {
    pub name: &'a str,
    /// `""` if it is not known.
    pub file: &'a str,
}

impl<'a> Function<'a> {
    pub fn at(site: &'a Site) -> Self {
        Self { name: &site.name, file: &site.file }
    }

    /// The function that a text stands for. It has a file only if the text holds one, as a py-spy frame does.
    pub fn named(text: &'a str) -> Self {
        Self { name: text, file: "" }.without_line()
    }

    /// Whether a request for this one means `other`. With no file, it means every function of its name.
    pub fn covers(self, other: Function) -> bool {
        self.name == other.name && (self.file.is_empty() || self.file == other.file)
    }

    /// The function as runs of two versions of a program share it. Some profilers write the line into a frame's name,
    /// which then changes with every edit above it.
    pub fn without_line(self) -> Self {
        match FrameText::split(self.name) {
            Some(FrameText { name, file, .. }) if self.file.is_empty() || self.file == file => Self { name, file },
            _ => self,
        }
    }

    /// For a format in which a frame is nothing but text. [`Self::without_line`] reads it back.
    pub fn label(self) -> String {
        if self.file.is_empty() { self.name.to_owned() } else { format!("{} ({})", self.name, self.file) }
    }
}

/// The names that belong to functions in more than one file.
pub fn shared_names<'a>(functions: impl Iterator<Item = Function<'a>>) -> impl Fn(&str) -> bool {
    let mut only_files = HashMap::default();
    for Function { name, file } in functions {
        let only_file = only_files.entry(name).or_insert(Some(file));
        *only_file = only_file.filter(|known| *known == file);
    }
    only_files.retain(|_, only_file| only_file.is_none());
    move |name| only_files.contains_key(name)
}

/// Pairs the files that only one run has with those that only another has, where they are one file in two checkouts.
///
/// Two absolute paths pair up if they end alike, in a way that no other path of either run does.
pub fn pair_moved_files<'a, 'b>(
    left: impl Iterator<Item = &'a str>,
    right: impl Iterator<Item = &'b str>,
) -> Vec<(&'a str, &'b str)> {
    let mut pairs = Vec::new();
    let left: Vec<_> = left.filter(|path| is_absolute(path)).map(|path| (path, path)).collect();
    let right: Vec<_> = right.filter(|path| is_absolute(path)).map(|path| (path, path)).collect();
    // Each path goes with the part of it that has yet to be compared.
    let mut pending = vec![(left, right)];
    while let Some((left, right)) = pending.pop() {
        let mut by_last_part = HashMap::<&str, (Vec<_>, Vec<_>)>::default();
        for (path, rest) in left {
            if let Some((rest, last)) = rest.rsplit_once(['/', '\\']) {
                by_last_part.entry(last).or_default().0.push((path, rest));
            }
        }
        for (path, rest) in right {
            if let Some((rest, last)) = rest.rsplit_once(['/', '\\']) {
                by_last_part.entry(last).or_default().1.push((path, rest));
            }
        }
        for (left, right) in by_last_part.into_values() {
            match (&left[..], &right[..]) {
                ([(left, _)], [(right, _)]) => pairs.push((*left, *right)),
                ([], _) | (_, []) => {}
                _ => pending.push((left, right)),
            }
        }
    }
    pairs
}

/// Whether it starts at a root, a drive or a URL's scheme.
fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\']) || path.contains(":/") || path.contains(":\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_another_checkout_is_paired_by_the_end_of_its_path() {
        let left =
            ["/ci/1/main.py", "/ci/1/a/mod.py", "/ci/1/b/mod.py", "/ci/1/gone.py", "a/util.py", "/ci/1/x/lib.py"];
        let right = [r"C:\w\main.py", "/ci/2/b/mod.py", "/ci/2/a/mod.py", "b/util.py", "/2/y/lib.py", "/2/z/lib.py"];
        let mut pairs = pair_moved_files(left.into_iter(), right.into_iter());
        pairs.sort_unstable();
        assert_eq!(pairs, [(left[1], right[2]), (left[2], right[1]), (left[0], right[0])]);
    }
}
