//! A file's contents in compact tables. They are held to the end, since writers put the frames after the profiles, a
//! profile's unit after its numbers, and its weights after all its stacks.

use serde::Deserialize;
use tracedock_model::{Site, SiteId};

use crate::Recorder;
use crate::common::events::loss_note;
use crate::common::json::{self, Json};

pub struct Document<'a> {
    recorder: &'a Recorder,
    pub frames: Vec<SiteId>,
    pub profiles: Vec<Profile>,
    retained_bytes: usize,
}

/// A profile's `type` is not kept, because whether it has events or stacks shows the same.
#[derive(Default)]
pub struct Profile {
    pub name: Option<String>,
    pub unit: Option<String>,
    /// The frames of all the samples in one list, each sample's root first. `stack_ends` has the borders.
    pub stacks: Vec<u32>,
    pub stack_ends: Vec<usize>,
    /// The numbers as written, each followed by a space. They can be rounded only once the unit is known.
    weights: String,
    pub events: Vec<Event>,
    /// Each event's `at`, in the form of `weights`.
    times: String,
    pub is_whole: bool,
}

impl Profile {
    pub fn weights(&self) -> impl Iterator<Item = &str> {
        self.weights.split_terminator(' ')
    }

    pub fn times(&self) -> impl Iterator<Item = &str> {
        self.times.split_terminator(' ')
    }
}

#[derive(Clone, Copy)]
pub struct Event {
    pub frame: u32,
    pub opens: bool,
}

#[derive(Deserialize)]
struct Frame {
    name: Option<String>,
    file: Option<String>,
    line: Option<serde_json::Value>,
}

impl<'a> Document<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self { recorder, frames: Vec::new(), profiles: Vec::new(), retained_bytes: 0 }
    }

    pub fn parse(&mut self, json: &mut Json) -> json::Result<()> {
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                "shared" => self.parse_shared(json)?,
                "profiles" => json.each_element(|json| {
                    let mut profile = Profile::default();
                    let result = self.parse_profile(json, &mut profile);
                    self.retain(size_of::<Profile>());
                    self.profiles.push(Profile { is_whole: result.is_ok(), ..profile });
                    result
                })?,
                loss_note::KEY => loss_note::read_json(json, self.recorder)?,
                "exporter" => {
                    json.small_value(1024)?.into_iter().for_each(|name| self.recorder.set_metadata("exporter", name))
                }
                _ => json.skip()?,
            }
        }
        Ok(())
    }

    fn parse_shared(&mut self, json: &mut Json) -> json::Result<()> {
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            if key != "frames" {
                json.skip()?;
                continue;
            }
            json.each_element(|json| {
                let Frame { name, file, line } = json.deserialize()?;
                let line = line.and_then(|line| line.as_u64()?.try_into().ok()).unwrap_or(0);
                self.retain(size_of::<SiteId>());
                let site = Site::at(name.unwrap_or_default(), file.unwrap_or_default(), line);
                self.frames.push(self.recorder.site(&site));
                Ok(())
            })?;
        }
        Ok(())
    }

    fn parse_profile(&mut self, json: &mut Json, profile: &mut Profile) -> json::Result<()> {
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                "name" => profile.name = self.take_text(json)?,
                "unit" => profile.unit = self.take_text(json)?,
                "samples" => json.each_element(|json| {
                    json.each_element(|json| {
                        self.retain(size_of::<u32>());
                        take_frame(json).map(|frame| profile.stacks.push(frame))
                    })?;
                    self.retain(size_of::<usize>());
                    profile.stack_ends.push(profile.stacks.len());
                    Ok(())
                })?,
                "weights" => {
                    json.each_element(|json| json.scalar().map(|text| self.append(text, &mut profile.weights)))?
                }
                "events" => json.each_element(|json| self.parse_event(json, profile))?,
                _ => json.skip()?,
            }
        }
        Ok(())
    }

    fn parse_event(&mut self, json: &mut Json, profile: &mut Profile) -> json::Result<()> {
        let offset = json.offset();
        let mut opens = None;
        let mut frame = None;
        let mut at = None;
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                "type" => opens = json.scalar()?.filter(|&kind| matches!(kind, "O" | "C")).map(|kind| kind == "O"),
                "frame" => frame = Some(take_frame(json)?),
                "at" => at = json.scalar()?.map(str::to_owned),
                _ => json.skip()?,
            }
        }
        let (Some(opens), Some(frame)) = (opens, frame) else {
            return Err(json::Error::Invalid { offset, reason: "an event needs a frame and the type O or C".into() });
        };
        self.retain(size_of::<Event>());
        self.append(at.as_deref(), &mut profile.times);
        profile.events.push(Event { frame, opens });
        Ok(())
    }

    fn take_text(&mut self, json: &mut Json) -> json::Result<Option<String>> {
        Ok(json.scalar()?.inspect(|text| self.retain(text.len())).map(str::to_owned))
    }

    fn append(&mut self, number: Option<&str>, list: &mut String) {
        let number = number.filter(|text| !text.contains(' ')).unwrap_or_default();
        self.retain(number.len() + 1);
        list.extend([number, " "]);
    }

    fn retain(&mut self, bytes: usize) {
        self.retained_bytes += bytes;
        self.recorder.retain(bytes);
    }
}

impl Drop for Document<'_> {
    fn drop(&mut self) {
        self.recorder.release(self.retained_bytes);
    }
}

fn take_frame(json: &mut Json) -> json::Result<u32> {
    let offset = json.offset();
    let frame = json.integer()?.and_then(|frame| frame.try_into().ok());
    frame.ok_or_else(|| json::Error::Invalid { offset, reason: "it is not the index of a frame".into() })
}
