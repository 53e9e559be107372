use std::io::{Cursor, Seek, Write};

use itertools::Itertools;
use tracedock_model::limits::Limits;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::testing::{Loaded, fixture, gzip, read, read_from, read_run, read_within};
use crate::{Format, Head, Input, Original, ReadError, Recorder};

type Files<'a> = [(&'a str, &'a [u8])];

fn trace(spans: usize) -> Vec<u8> {
    let mut events = (0..spans).map(|index| format!(r#"{{"ph":"X","name":"a","ts":{},"dur":1}}"#, index * index));
    format!("[{}]", events.join(",")).into_bytes()
}

fn tar(files: &Files) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip_with(files: &Files, options: SimpleFileOptions, is_streamed: bool) -> Vec<u8> {
    fn fill<W: Write + Seek>(mut writer: ZipWriter<W>, files: &Files, options: SimpleFileOptions) -> W {
        for &(name, bytes) in files {
            writer.start_file(name, options).unwrap();
            writer.write_all(bytes).unwrap();
        }
        writer.finish().unwrap()
    }
    match is_streamed {
        true => fill(ZipWriter::new_stream(Vec::new()), files, options).into_inner(),
        false => fill(ZipWriter::new(Cursor::new(Vec::new())), files, options).into_inner(),
    }
}

fn zip(files: &Files) -> Vec<u8> {
    zip_with(files, SimpleFileOptions::default(), false)
}

/// The files as each kind of archive.
fn archives(files: &Files) -> Vec<Vec<u8>> {
    let mut archives = vec![tar(files), gzip(&tar(files)), zstd::encode_all(&tar(files)[..], 1).unwrap()];
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        for (is_streamed, is_zip64) in [(false, false), (false, true), (true, false), (true, true)] {
            let options = SimpleFileOptions::default().compression_method(method).large_file(is_zip64);
            archives.push(zip_with(files, options, is_streamed));
        }
    }
    archives
}

fn messages(loaded: &Loaded) -> String {
    loaded.diagnostics.iter().map(|diagnostic| &diagnostic.message).join("\n")
}

#[test]
fn every_kind_of_archive_is_one_run() {
    let long_name = format!("{}/b.json.gz", "folder/".repeat(30));
    let files: &Files = &[
        ("run/a.json", &trace(2)),
        ("run/notes.txt", b"hello PK\x07\x08 and more than a descriptor's length"),
        ("__MACOSX/run/._a.json", b"\0\x05\x16\x07"),
        ("run/.DS_Store", b""),
        (&long_name, &gzip(&trace(3))),
    ];
    for archive in archives(files) {
        let loaded = read(archive).unwrap();
        assert_eq!((loaded.format, loaded.state(), loaded.counts().spans), ("chrome-json", "complete", 5));
        assert_eq!((loaded.reported("unknown_file"), loaded.diagnostics.len()), (1, 2));
        assert_eq!(loaded.reported("unaligned_clock"), 1, "each trace counts from 0");
        assert!(messages(&loaded).starts_with("run/notes.txt: "));
    }
}

#[test]
fn archives_from_the_usual_tools_are_read() {
    for name in ["piped.zip", "pax.tar.gz"] {
        let loaded = read(fixture(&format!("archive/{name}"))).unwrap();
        assert_eq!((loaded.state(), loaded.counts().spans, loaded.diagnostics.len()), ("complete", 28, 0), "{name}");
    }
}

#[test]
fn an_archive_may_be_a_part_or_sit_in_another() {
    let inner = gzip(&tar(&[("a", &trace(2))]));
    let loaded = read_run(&[("artifact.zip", &zip(&[("run.tgz", &inner)])), ("b", &trace(1))]).unwrap();
    assert_eq!((loaded.state(), loaded.counts().spans), ("complete", 3));

    let too_deep = zip(&[("outer.zip", &zip(&[("run.tgz", &inner)]))]);
    assert_eq!(read(too_deep).err().unwrap().to_string(), "run.tgz is an archive inside 2 others");
}

#[test]
fn a_cut_archive_keeps_what_came_before_the_cut() {
    // zstd gives nothing of a block that is cut.
    for archive in archives(&[("a", &trace(2)), ("b", &trace(1000))]).iter().filter(|bytes| bytes[0] != 0x28) {
        let loaded = read(&archive[..archive.len() * 3 / 4]).unwrap();
        assert_eq!(loaded.diagnostics.first_loss().unwrap().code.as_str(), "truncated");
        assert!((500..1000).contains(&loaded.counts().spans));
    }
}

#[test]
fn a_tar_that_is_cut_between_files_is_partial() {
    let loaded = read(&tar(&[("a", &trace(2)), ("b", &trace(2))])[..1024]).unwrap();
    assert_eq!(loaded.state(), "partial");
    assert_eq!(messages(&loaded), "the archive is cut short at byte 1024, in or after a");
}

#[test]
fn a_damaged_or_encrypted_member_spoils_no_other() {
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let archive = zip_with(&[("a", &trace(1)), ("b", &trace(2))], stored, false);
    let digit = archive.windows(3).position(|bytes| bytes == b":1}").unwrap() + 1;
    for (index, spans, message) in [(digit, 3, "its checksum is wrong"), (6, 2, "a is encrypted")] {
        let mut archive = archive.clone();
        archive[index] ^= 1;
        let loaded = read(archive).unwrap();
        assert_eq!((loaded.state(), loaded.counts().spans), ("partial", spans));
        assert!(messages(&loaded).contains(message));
    }
}

#[test]
fn an_empty_member_needs_no_deflate_stream() {
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut archive = zip_with(&[("folder/", b""), ("a", &trace(1))], stored, false);
    archive[8] = 8;
    assert_eq!(read(archive).unwrap().state(), "complete");
}

#[test]
fn a_members_name_is_only_a_label() {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("../..{}/escaped", folder.path().display());
    let loaded = read(zip(&[("a", &trace(1)), (&name, b"?")])).unwrap();
    assert!(messages(&loaded).contains("/escaped: "));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn limits_refuse_an_archive_and_count_each_byte_once() {
    let file = trace(1000);
    let size = 2 * file.len() as u64;
    for archive in archives(&[("a", &file), ("b", &file)]) {
        let within = |limits| read_within(limits, &archive).map_err(|error| error.to_string());
        let refusal = |limits| within(limits).err().unwrap();
        assert!(refusal(Limits { max_archive_members: 1, ..Limits::default() }).contains("--max-archive-members"));
        assert!(refusal(Limits { max_inflated_size: size - 1, ..Limits::default() }).contains("--max-inflated-size"));
        let enough = Limits { max_inflated_size: size + 4096, max_archive_members: 2, ..Limits::default() };
        assert_eq!(within(enough).unwrap().state(), "complete");
    }
}

#[test]
fn a_huge_tar_header_is_not_held_in_memory() {
    let refusal = read(tar(&[(&"n".repeat(2 << 20), b"")])).err().unwrap().to_string();
    assert!(refusal.contains("a header is larger than 1 MiB"), "{refusal}");
}

#[test]
fn a_member_with_secrets_withholds_the_whole_archive() {
    struct Secretive;
    impl Format for Secretive {
        fn name(&self) -> &'static str {
            "secretive"
        }

        fn recognises(&self, _: &Head) -> bool {
            true
        }

        fn read(&self, input: &mut Input, _: &Recorder) -> Result<(), ReadError> {
            if input.peek(1) == b"key" {
                input.withhold_original(None);
            }
            Ok(())
        }
    }
    for (content, is_withheld) in [("key", true), ("plain", false)] {
        let source = Cursor::new(zip(&[("a", content.as_bytes()), ("b", b"plain")]));
        let (_, original) = read_from(source, Some(&Secretive), Limits::default()).unwrap();
        assert_eq!(matches!(original, Original::Withheld), is_withheld);
    }
}

#[test]
fn damaged_compression_is_named_as_the_cause() {
    let refusal = read(&gzip(&trace(1))[..11]).err().unwrap().to_string();
    assert!(refusal.starts_with("the input broke off after 0 bytes"), "{refusal}");
}
