//! Telling that two paths are one file in two checkouts of a program.

use std::collections::BTreeSet;

use foldhash::HashMap;
use itertools::Itertools;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// Pairs the files that only one run has with those that only the other has, where a whole folder has moved.
///
/// Two absolute paths pair up if they end alike, in a way that no other such path does. Where both runs have files in the
/// folder that holds the two, it has not moved, and one pair alone is taken for two files that share a name.
pub fn pair_moved_files<'a>(left: &BTreeSet<&'a str>, right: &BTreeSet<&'a str>) -> Vec<(&'a str, &'a str)> {
    let only_in =
        |one: &BTreeSet<&'a str>, other| one.difference(other).copied().filter(|path| is_absolute(path)).collect();
    let pairs = pair_by_ends([only_in(left, right), only_in(right, left)]);
    let mut moves = pairs.into_iter().into_group_map_by(|pair| differing_starts(*pair));
    let shared: BTreeSet<_> = left.intersection(right).copied().collect();
    let has_stayed = |folder: &str| shared.range(folder..).next().is_some_and(|path| path.starts_with(folder));
    moves.retain(|_, pairs| pairs.len() > 1 || !common_folder(pairs[0]).is_some_and(has_stayed));
    moves.into_values().flatten().collect()
}

fn pair_by_ends(sides: [Vec<&str>; 2]) -> Vec<(&str, &str)> {
    let mut pairs = Vec::new();
    // Each path goes with the part of it that has yet to be compared.
    let mut pending = vec![sides.map(|paths| paths.into_iter().map(|path| (path, path)).collect::<Vec<_>>())];
    while let Some(sides) = pending.pop() {
        let mut by_last_part = HashMap::<&str, [Vec<_>; 2]>::default();
        for (side, paths) in sides.into_iter().enumerate() {
            for (path, rest) in paths {
                if let Some((rest, last)) = rest.rsplit_once(SEPARATORS) {
                    by_last_part.entry(last).or_default()[side].push((path, rest));
                }
            }
        }
        for sides in by_last_part.into_values() {
            match (&sides[0][..], &sides[1][..]) {
                ([(left, _)], [(right, _)]) => pairs.push((*left, *right)),
                ([], _) | (_, []) => {}
                _ => pending.push(sides),
            }
        }
    }
    pairs
}

/// Each path without the parts at its end that the two have in common.
fn differing_starts<'a>((mut left, mut right): (&'a str, &'a str)) -> (&'a str, &'a str) {
    while let Some(((left_start, left_end), (right_start, right_end))) =
        left.rsplit_once(SEPARATORS).zip(right.rsplit_once(SEPARATORS))
        && left_end == right_end
    {
        left = left_start;
        right = right_start;
    }
    (left, right)
}

/// The deepest folder that holds both, with its last separator. A root, which holds everything, is not counted.
fn common_folder<'a>((left, right): (&'a str, &str)) -> Option<&'a str> {
    let folders = left.rmatch_indices(SEPARATORS).map(|(index, _)| &left[..=index]);
    let is_root = |folder: &str| folder.trim_end_matches(SEPARATORS).chars().last().is_none_or(|last| last == ':');
    folders.take_while(|folder| !is_root(folder)).find(|folder| right.starts_with(folder))
}

/// Whether it starts at a root, a drive or a URL's scheme.
fn is_absolute(path: &str) -> bool {
    path.starts_with(SEPARATORS) || path.contains(":/") || path.contains(":\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs<'a>(left: &[&'a str], right: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        let mut pairs = pair_moved_files(&left.iter().copied().collect(), &right.iter().copied().collect());
        pairs.sort_unstable();
        pairs
    }

    #[test]
    fn a_file_in_another_checkout_is_paired_by_the_end_of_its_path() {
        let left =
            ["/ci/1/main.py", "/ci/1/a/mod.py", "/ci/1/b/mod.py", "/ci/1/gone.py", "a/util.py", "/ci/1/x/lib.py"];
        let right = [r"C:\w\main.py", "/ci/2/b/mod.py", "/ci/2/a/mod.py", "b/util.py", "/2/y/lib.py", "/2/z/lib.py"];
        assert_eq!(pairs(&left, &right), [(left[1], right[2]), (left[2], right[1]), (left[0], right[0])]);
    }

    #[test]
    fn files_of_one_name_in_one_checkout_are_not_paired() {
        let left = ["file:///app/cli/main.js", "file:///app/node_modules/lodash/index.js"];
        assert_eq!(pairs(&left, &[left[0], "file:///app/src/index.js"]), []);
    }

    #[test]
    fn a_checkout_may_move_beside_files_that_stay() {
        let left = ["/ci/venv/json.py", "/ci/1/a.py", "/ci/1/lib/b.py"];
        assert_eq!(pairs(&left, &[left[0], "/ci/2/a.py", "/ci/2/lib/b.py"]).len(), 2);
        assert_eq!(pairs(&["/usr/os.py", "/one/a.py"], &["/usr/os.py", "/two/a.py"]).len(), 1);
    }
}
