//! The parts of a profile that are kept. Times are shares of `elapsed_time_sec`, which may come last.

use std::collections::BTreeMap;

use serde_json::Value;
use tracedock_model::limits::json_tree_bytes;

use crate::Recorder;
use crate::common::json::{Json, Kind, Result, Source};
use crate::common::numbers::decimal;

/// Top-level values that become the session's metadata.
const METADATA_KEYS: [&str; 12] = [
    "program",
    "args",
    "entrypoint_dir",
    "memory",
    "gpu",
    "gpu_device",
    "alloc_samples",
    "growth_rate",
    "max_footprint_mb",
    "max_footprint_fname",
    "max_footprint_lineno",
    "native_allocations_mb",
];

#[derive(Default)]
pub struct Profile {
    pub has_keys: bool,
    pub elapsed_ns: Option<i64>,
    pub start_unix_ns: Option<i64>,
    pub metadata: BTreeMap<String, Value>,
    pub files: BTreeMap<String, File>,
    /// The process's memory in MB. Early versions give no times.
    pub footprint: Vec<(Option<i64>, f64)>,
    pub stacks: Vec<Stack>,
    /// The stacks that include native frames.
    pub combined_stacks: Vec<Stack>,
    /// The stacks of allocations, whose weights are in MB.
    pub memory_stacks: Vec<Stack>,
    pub retained_bytes: usize,
}

#[derive(Default)]
pub struct File {
    /// The lines by number. Early versions list only those that were sampled.
    pub lines: BTreeMap<u32, Line>,
    /// The functions' names by their first line. Their figures are not kept, since they repeat those of the lines, and
    /// often wrongly.
    pub functions: BTreeMap<u32, String>,
    pub leaks: BTreeMap<u32, Figures>,
}

/// The numbers that are not 0, under Scalene's keys.
pub type Figures = Vec<(String, f64)>;

#[derive(Default)]
pub struct Line {
    /// The source text, without its line end.
    pub text: String,
    /// Where the enclosing function starts, or 0 outside any. From 2.1.
    pub function_start: Option<u32>,
    pub figures: Figures,
}

#[derive(Default)]
pub struct Stack {
    /// Root first.
    pub frames: Vec<Frame>,
    pub weight: f64,
    /// The stack's fraction of all sampled time.
    pub share: Option<f64>,
}

#[derive(Default)]
pub struct Frame {
    pub file: String,
    pub function: Option<String>,
    pub line: u32,
}

impl Profile {
    /// After an error the profile holds every line and stack that came whole before it.
    pub fn parse<S: Source>(json: &mut Json<S>, recorder: &Recorder) -> (Self, Result<()>) {
        let mut profile = Self::default();
        let mut parser = Parser { json, recorder, retained_bytes: 0 };
        let parsed = parser.profile(&mut profile);
        (Self { retained_bytes: parser.retained_bytes, ..profile }, parsed)
    }
}

struct Parser<'a, 'b, S: Source> {
    json: &'a mut Json<'b, S>,
    recorder: &'a Recorder,
    retained_bytes: usize,
}

impl<S: Source> Parser<'_, '_, S> {
    fn profile(&mut self, profile: &mut Profile) -> Result<()> {
        self.members(|this, key| {
            profile.has_keys = true;
            match &*key {
                "elapsed_time_sec" => profile.elapsed_ns = this.json.scaled(decimal::SECONDS)?.filter(|ns| *ns >= 0),
                "start_time_absolute" => profile.start_unix_ns = this.json.scaled(decimal::SECONDS)?,
                "files" => this.members(|this, name| {
                    this.retain::<File>(name.len());
                    this.file(profile.files.entry(name).or_default())
                })?,
                "samples" => this.elements(|this, _| this.point().map(|point| profile.footprint.extend(point)))?,
                "stacks" => this.stacks(&mut profile.stacks)?,
                "combined_stacks" => this.stacks(&mut profile.combined_stacks)?,
                "memory_stacks" => this.stacks(&mut profile.memory_stacks)?,
                _ if METADATA_KEYS.contains(&&*key) => {
                    let value = this.json.deserialize()?;
                    // The session's metadata gets a copy.
                    this.retain::<Value>(2 * heap_bytes(&value));
                    profile.metadata.insert(key, value);
                }
                _ => this.json.skip()?,
            }
            Ok(())
        })
    }

    fn file(&mut self, file: &mut File) -> Result<()> {
        self.members(|this, key| match &*key {
            "lines" => this.elements(|this, _| this.line().map(|line| file.lines.extend([line]))),
            "functions" => {
                this.elements(|this, _| this.line().map(|(number, line)| file.functions.extend([(number, line.text)])))
            }
            "leaks" => this.members(|this, number| {
                let mut figures = Figures::new();
                this.members(|this, key| this.figure(format!("leak_{key}"), &mut figures))?;
                this.retain::<Figures>(0);
                file.leaks.insert(number.parse().unwrap_or(0), figures);
                Ok(())
            }),
            _ => this.json.skip(),
        })
    }

    fn line(&mut self) -> Result<(u32, Line)> {
        let mut number = 0;
        let mut line = Line::default();
        self.members(|this, key| {
            match &*key {
                "lineno" => number = this.line_number()?,
                "start_function_line" => line.function_start = Some(this.line_number()?),
                "line" => line.text = unescape(this.text()?.trim_end_matches(['\n', '\r'])),
                _ if key.starts_with("n_") => this.figure(key, &mut line.figures)?,
                _ => this.json.skip()?,
            }
            Ok(())
        })?;
        self.retain::<Line>(0);
        Ok((number, line))
    }

    fn figure(&mut self, key: String, figures: &mut Figures) -> Result<()> {
        if let Some(value) = self.number()?.filter(|value| *value != 0.0) {
            self.retain::<(String, f64)>(key.len());
            figures.push((key, value));
        }
        Ok(())
    }

    fn point(&mut self) -> Result<Option<(Option<i64>, f64)>> {
        let mut time_ns = None;
        let mut megabytes = None;
        if self.json.peek()? == Kind::Array {
            self.elements(|this, index| match index {
                0 => this.json.integer().map(|value| time_ns = value),
                _ => this.number().map(|value| megabytes = value),
            })?;
        } else {
            megabytes = self.number()?;
        }
        self.retain::<(Option<i64>, f64)>(0);
        Ok(megabytes.map(|megabytes| (time_ns, megabytes)))
    }

    fn stacks(&mut self, stacks: &mut Vec<Stack>) -> Result<()> {
        self.elements(|this, _| {
            let mut stack = Stack::default();
            this.elements(|this, index| match index {
                0 => this.elements(|this, _| this.frame().map(|frame| stack.frames.push(frame))),
                _ => this.weight(&mut stack),
            })?;
            this.retain::<Stack>(0);
            stacks.push(stack);
            Ok(())
        })
    }

    /// Reads a stack's weight. It is a count, from 1.5.35 `[count, python, native, total]`, and from 1.5.53 an object
    /// of the same.
    fn weight(&mut self, stack: &mut Stack) -> Result<()> {
        let mut take = |this: &mut Self, key: &str| match key {
            "count" => this.number().map(|count| stack.weight = count.unwrap_or(0.0)),
            "cpu_samples" => this.number().map(|share| stack.share = share),
            _ => this.json.skip(),
        };
        match self.json.peek()? {
            Kind::Object => self.members(|this, key| take(this, &key)),
            Kind::Array => {
                let keys = ["count", "python_time", "c_time", "cpu_samples"];
                self.elements(|this, index| take(this, keys.get(index).unwrap_or(&"")))
            }
            _ => take(self, "count"),
        }
    }

    /// Reads a frame. It is `[file, line]`, from 1.5.28 `[file, function, line]`, from 1.5.53 a string, and an object
    /// in the newer tables.
    fn frame(&mut self) -> Result<Frame> {
        let mut frame = Frame::default();
        match self.json.peek()? {
            Kind::Array => self.elements(|this, index| match (index, this.json.peek()?) {
                (0, _) => this.text().map(|file| frame.file = file),
                (_, Kind::String) => this.text().map(|function| frame.function = Some(function)),
                _ => this.line_number().map(|line| frame.line = line),
            })?,
            Kind::Object => self.members(|this, key| match &*key {
                "filename_or_module" => this.text().map(|file| frame.file = file),
                "display_name" => this.text().map(|function| frame.function = Some(function)),
                "line" => this.line_number().map(|line| frame.line = line),
                _ => this.json.skip(),
            })?,
            _ => frame = split_frame(&self.text()?),
        }
        self.retain::<Frame>(0);
        Ok(frame)
    }

    fn members(&mut self, mut take: impl FnMut(&mut Self, String) -> Result<()>) -> Result<()> {
        if self.json.peek()? == Kind::Null {
            return self.json.skip();
        }
        self.json.begin_object()?;
        while let Some(key) = self.json.next_key()?.map(str::to_owned) {
            take(self, key)?;
        }
        Ok(())
    }

    fn elements(&mut self, mut take: impl FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        if self.json.peek()? == Kind::Null {
            return self.json.skip();
        }
        self.json.begin_array()?;
        let mut index = 0;
        while self.json.next_element()? {
            take(self, index)?;
            index += 1;
        }
        Ok(())
    }

    fn text(&mut self) -> Result<String> {
        let text = self.json.scalar()?.unwrap_or_default().to_owned();
        self.retain::<()>(text.len());
        Ok(text)
    }

    /// Reads a number, and drops NaN and the infinities, which Python writes as bare words.
    fn number(&mut self) -> Result<Option<f64>> {
        Ok(self.json.float()?.filter(|value| value.is_finite()))
    }

    fn line_number(&mut self) -> Result<u32> {
        Ok(self.json.integer()?.and_then(|number| number.try_into().ok()).unwrap_or(0))
    }

    /// Counts a `T` and its heap bytes as the reader's memory. Past the limit the input ends, and with it the parsing.
    fn retain<T>(&mut self, heap_bytes: usize) {
        self.retained_bytes += size_of::<T>() + heap_bytes;
        self.recorder.retain(size_of::<T>() + heap_bytes);
    }
}

/// About how much memory a value of the session's metadata holds.
pub fn heap_bytes(value: &Value) -> usize {
    let text = value.to_string();
    text.len() + json_tree_bytes(&text)
}

/// `file function:line;`, read from the right since a path may hold spaces and a drive's colon.
fn split_frame(text: &str) -> Frame {
    let text = text.strip_suffix(';').unwrap_or(text);
    let (place, line) = text.rsplit_once(':').unwrap_or((text, ""));
    let (file, function) = place.rsplit_once(' ').map_or((place, None), |(file, function)| (file, Some(function)));
    Frame { file: file.to_owned(), function: function.map(str::to_owned), line: line.parse().unwrap_or(0) }
}

/// Since 1.5.22 these three characters are escaped a second time, for the viewer's page.
fn unescape(text: &str) -> String {
    text.replace("\\u0026", "&").replace("\\u003c", "<").replace("\\u003e", ">")
}
