//! A flame graph in a coarser unit, since its values must be whole numbers.

use super::Levels;

impl Levels {
    /// It rounds the edges of the nodes and not their widths. So each node still lies within its parent, and each value
    /// is off by less than one, however many small nodes lie below it. `None` if nothing is left to draw.
    pub fn divided(mut self, divisor: i64) -> Option<Self> {
        let round = |edge: i64| edge / divisor + i64::from(2 * (edge % divisor) >= divisor);
        self.total = round(self.total);
        self.max_self = 0;
        for level in &mut self.levels {
            let mut end = 0;
            let mut rounded_end = 0;
            for &[gap, total, own, name] in std::mem::take(level).as_chunks().0 {
                let start = end + gap;
                end = start + total;
                let rounded_start = round(start);
                if round(end) > rounded_start {
                    let own = round(start + own) - rounded_start;
                    level.extend([rounded_start - rounded_end, round(end) - rounded_start, own, name]);
                    rounded_end = round(end);
                    self.max_self = self.max_self.max(own);
                }
            }
        }
        self.levels.retain(|level| !level.is_empty());
        (self.total > 0).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_nodes_still_add_up_to_their_parent() {
        let levels = vec![vec![0, 2400, 400, 0], [[400, 400, 400, 1], [0, 400, 400, 2], [0, 1200, 1200, 3]].concat()];
        let graph = Levels { levels, total: 2400, max_self: 1200, ..Levels::default() }.divided(1000).unwrap();
        assert_eq!(graph.levels, [vec![0, 2, 0, 0], vec![0, 1, 1, 1, 0, 1, 1, 3]]);
        assert_eq!((graph.total, graph.max_self), (2, 1));
    }
}
