//! Downloads: the uploaded bytes, or a session or a slice of it converted to another format.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use tracedock_analysis::OriginalFile;
use tracedock_blocks::BlockInfo;
use tracedock_client::api::Page;
use tracedock_formats::{EXPORTS, Export, ExportOptions, TABLE_FORMATS};
use utoipa::{IntoParams, ToSchema};

use crate::error::{Code, Error, Result};
use crate::query::engine::{Audience, ListScope, Paging, Slice, View};

const TAR_TYPE: &str = "application/x-tar";
const BINARY_TYPE: &str = "application/octet-stream";
const ORIGINAL: &str = "original";
/// In this format a wait for a lock ends only by the hold that follows it.
pub(super) const TRACY: &str = "tracy";

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DownloadParams {
    /// `original` (the default for an upload), `chrome-json`, `perfetto`, `tracy`, `pprof`, `folded`, `speedscope`,
    /// `parquet` or `csv`.
    pub format: Option<String>,
    /// The metric, for a format that carries only one.
    pub metric: Option<String>,
    /// For `parquet` and `csv`: `spans`, `dispatches`, `steps`, `samples`, `counters`, `allocations`, `intervals`,
    /// `flows` or `messages`. The default is the first of these that the session has.
    pub table: Option<String>,
    /// One file of an original that has several. Without it they come as a tar archive.
    pub file: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct FileItem {
    /// What `file` takes in a download of the original. Null if the upload gave no name.
    pub name: Option<String>,
    pub bytes: u64,
}

pub fn files(view: &View, paging: &Paging) -> Result<Page<FileItem>> {
    let item = |file: &OriginalFile| FileItem { name: file.name.clone(), bytes: file.bytes };
    paging.draft(&view.contents.originals)?.fill(&view.memory, item)
}

/// A download whose parameters have been checked, and of which no byte is written yet.
pub struct Download<'a> {
    pub content_type: &'static str,
    pub file_name: String,
    /// The size in bytes, if it is known before writing.
    pub length: Option<u64>,
    view: &'a View,
    body: Body<'a>,
}

enum Body<'a> {
    Original(&'a OriginalFile),
    Archive,
    Export(&'static Export, Box<Slice<'a>>, ExportOptions),
}

impl<'a> Download<'a> {
    pub fn new(view: &'a mut View, params: DownloadParams, scope: &ListScope) -> Result<Self> {
        let has_original = !view.contents.originals.is_empty() && scope.resolve(view)?.is_everything();
        if has_original && params.format.as_deref().is_none_or(|format| format == ORIGINAL) {
            view.keep_only_originals()?;
            return Self::original(view, params.file.as_deref());
        }
        let view = &*view;
        let mut slice = Slice::by(view, &scope.scope, scope.rule.unwrap_or_default())?;
        let suitable = || EXPORTS.iter().filter(|export| (export.suits)(&slice)).map(|export| export.name);
        let choices = || has_original.then_some(ORIGINAL).into_iter().chain(suitable()).collect::<Vec<_>>();
        let refuse = |code: Code, why: String| match choices().join(", ") {
            choices if choices.is_empty() => code.with(format!("{why}, and it has nothing to download")),
            choices => code.with(format!("{why}; choose from: {choices}")),
        };

        let format = params.format.as_deref().or(choices().first().copied()).unwrap_or(ORIGINAL);
        if params.format.as_deref() == Some(ORIGINAL) && view.reader.audience == Audience::Public {
            let why = "only a link that was made with include_private reads the original";
            return Err(refuse(Code::Forbidden, why.to_owned()));
        }
        if format == ORIGINAL {
            let is_whole = slice.window.is_everything();
            let why = if is_whole { "the session has no uploaded file" } else { "an original cannot be sliced" };
            return Err(refuse(Code::Unreadable, why.to_owned()));
        }
        let export = EXPORTS.iter().find(|export| export.name == format);
        let export =
            export.ok_or_else(|| refuse(Code::InvalidRequest, format!("there is no download format {format:?}")))?;
        if !(export.suits)(&slice) {
            return Err(refuse(Code::Unreadable, format!("the session holds nothing that {format} can carry")));
        }
        let options = ExportOptions { metric: params.metric, table: params.table };
        options.check(&slice).map_err(|reason| Code::InvalidRequest.with(reason))?;
        let file_name = format!("{}.{}", view.session.name, export.extension);
        // Rows are counted, so the tables of a recording's parts share none.
        if TABLE_FORMATS.contains(&export.name) {
            slice.window.hide_continued(view);
        }
        slice.completes_waits = export.name == TRACY;
        let body = Body::Export(export, Box::new(slice), options);
        Ok(Self { content_type: export.content_type, file_name, length: None, view, body })
    }

    fn original(view: &'a View, wanted: Option<&str>) -> Result<Self> {
        let session_name = &view.session.name;
        let file = match (wanted, &view.contents.originals[..]) {
            (None, [only]) => only,
            (None, _) => {
                let file_name = format!("{session_name}.tar");
                return Ok(Self { content_type: TAR_TYPE, file_name, length: None, view, body: Body::Archive });
            }
            (Some(_), files) => files.iter().find(|file| file.name.as_deref() == wanted).ok_or_else(|| {
                let names: Vec<_> = files.iter().filter_map(|file| file.name.as_deref()).take(20).collect();
                Code::NotFound.with(format!("the upload has no such file; it has {names:?}"))
            })?,
        };
        let file_name = file.name.as_ref().unwrap_or(session_name).clone();
        Ok(Self { content_type: BINARY_TYPE, file_name, length: Some(file.bytes), view, body: Body::Original(file) })
    }

    pub fn write(self, out: &mut dyn Write) -> Result<()> {
        match self.body {
            Body::Export(export, slice, options) => (export.write)(&*slice, &options, out)?,
            Body::Original(file) => drop(io::copy(&mut OriginalReader::new(self.view, file)?, out)?),
            Body::Archive => {
                let mut archive = tar::Builder::new(out);
                for (index, file) in self.view.contents.originals.iter().enumerate() {
                    let mut header = tar::Header::new_gnu();
                    header.set_size(file.bytes);
                    header.set_mode(0o644);
                    header.set_mtime(self.view.session.created_at.as_second() as u64);
                    let bytes = OriginalReader::new(self.view, file)?;
                    archive.append_data(&mut header, member_name(file, index), bytes)?;
                }
                archive.finish()?;
            }
        }
        Ok(())
    }
}

/// A file's name in the archive. The uploader chose it, so it must not lead out of the folder that it is unpacked in.
fn member_name(file: &OriginalFile, index: usize) -> String {
    let parts = file.name.iter().flat_map(|name| name.split(['/', '\\', '\0']));
    let name = parts.filter(|part| !matches!(*part, "" | "." | "..")).collect::<Vec<_>>().join("/");
    if name.is_empty() { format!("file-{index}") } else { name }
}

struct OriginalReader<'a> {
    view: &'a View,
    blocks: std::vec::IntoIter<BlockInfo>,
    chunk: io::Cursor<Vec<u8>>,
}

impl<'a> OriginalReader<'a> {
    fn new(view: &'a View, file: &OriginalFile) -> Result<Self> {
        let blocks = view.stored_blocks(file.blocks.clone())?;
        if blocks.iter().map(|block| block.rows as u64).sum::<u64>() != file.bytes {
            return Err(Code::DamagedData.with("some blocks of the uploaded file are missing"));
        }
        Ok(Self { view, blocks: blocks.into_iter(), chunk: io::Cursor::default() })
    }
}

impl Read for OriginalReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Some(block) = self.blocks.next()
        {
            self.chunk = io::Cursor::new(self.view.fetch(&block)?.decode_original().map_err(Error::from)?);
        }
        self.chunk.read(out)
    }
}
