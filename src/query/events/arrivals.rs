//! Messages in the order that they arrived, from a position that compaction does not disturb.
//!
//! Blocks keep messages in that order, and the tail follows the blocks. The one thing that moves a message is a file that
//! is added to a stream, which lands ahead of the tail. So a position counts those of batches and the others apart.

use std::fmt;
use std::str::FromStr;

use tracedock_analysis::MessageRun;
use tracedock_client::api::MessageItem;
use tracedock_model::Message;

use super::lists::message_item;
use crate::error::{Code, Result};
use crate::query::engine::{REPLY_COPIES, View, json_bytes};

/// The bounds on one call of [`messages_after`]. It returns at least one message, however large.
const MAX_MESSAGES: usize = 4096;
const MAX_BYTES: usize = 1 << 20;

/// How many messages precede a position: first those that the server read itself, then those from numbered batches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position([u64; 2]);

impl Position {
    /// The position just before the last `messages` messages.
    pub fn before_last(view: &View, messages: u64) -> Self {
        let runs = &view.contents.message_runs;
        let mut to_pass = runs.iter().map(|run| run.count).sum::<u64>().saturating_sub(messages);
        let mut position = Self::default();
        for run in runs {
            position.0[usize::from(run.is_numbered)] += run.count.min(to_pass);
            to_pass = to_pass.saturating_sub(run.count);
        }
        position
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0[0], self.0[1])
    }
}

impl FromStr for Position {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (read, numbered) = text.split_once('.').unwrap_or_default();
        Ok(Self([read.parse()?, numbered.parse()?]))
    }
}

#[derive(Default)]
pub struct Arrivals {
    /// Each message comes with the position just after it.
    pub messages: Vec<(Position, MessageItem)>,
    pub has_more: bool,
}

pub fn messages_after(view: &View, mut position: Position) -> Result<Arrivals> {
    let mut found = Arrivals::default();
    let mut bytes = 0;
    let mut stored = MessageReader { view, first: 0, messages: Vec::new() };
    let mut passed = [0; 2];
    for &MessageRun { is_numbered, count } in &view.contents.message_runs {
        let origin = usize::from(is_numbered);
        let run_start = passed[0] + passed[1];
        for offset in position.0[origin].saturating_sub(passed[origin])..count {
            if found.messages.len() >= MAX_MESSAGES || bytes >= MAX_BYTES {
                return Ok(Arrivals { has_more: true, ..found });
            }
            let item = message_item(view, stored.take(run_start + offset)?).and_then(|item| {
                let item_bytes = json_bytes(&item)?;
                bytes += item_bytes;
                view.memory.keep(REPLY_COPIES * item_bytes).map(|()| item)
            });
            // A large message is sent alone, so that it never waits in memory behind others for a slow reader.
            let is_large = item.as_ref().map_or_else(|error| error.code == Code::LimitExceeded, |_| bytes > MAX_BYTES);
            if is_large && !found.messages.is_empty() {
                return Ok(Arrivals { has_more: true, ..found });
            }
            position.0[origin] += 1;
            found.messages.push((position, item?));
        }
        passed[origin] += count;
    }
    Ok(found)
}

/// Reads a session's messages by index, with one block in memory at a time.
struct MessageReader<'a> {
    view: &'a View,
    /// The index of `messages[0]`.
    first: u64,
    messages: Vec<Message>,
}

impl MessageReader<'_> {
    /// The indexes must rise from call to call.
    fn take(&mut self, index: u64) -> Result<Message> {
        if index >= self.first + self.messages.len() as u64 {
            self.first = 0;
            self.messages.clear();
            for block in self.view.blocks::<Message>() {
                if index < self.first + block.rows as u64 {
                    self.view.read(block, &mut self.messages)?;
                    break;
                }
                self.first += block.rows as u64;
            }
        }
        let missing = || Code::DamagedData.with(format!("message {index} is in the session's summary but in no block"));
        self.messages.get_mut((index - self.first) as usize).map(std::mem::take).ok_or_else(missing)
    }
}
