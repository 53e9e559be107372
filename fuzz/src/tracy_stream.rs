//! Fuzzes the bytes that a Tracy client sends.

use tracedock_tracy::{Announcement, Decoder, Ending, Frames, Protocol, Welcome};

use crate::sink::Session;
use crate::{parts, small_limits};

/// The input is an announcement, and also the start of a welcome.
pub fn greeting(input: &[u8]) {
    Announcement::parse(input);
    for protocol in Protocol::NEWEST_FIRST {
        let mut bytes = input.to_vec();
        bytes.resize(Welcome::size(protocol) + Welcome::ON_DEMAND_BYTES, 0);
        let (bytes, on_demand) = bytes.split_at(Welcome::size(protocol));
        if let Some(mut welcome) = Welcome::parse(protocol, bytes) {
            welcome.connected_on_demand(on_demand);
            Decoder::new(&welcome, small_limits()).finish(Ending::Finished, &mut Session::default());
        }
    }
}

/// The parts of the input are frames with their compression undone.
pub fn items(input: &[u8]) {
    capture(input, |stream, feed| parts(stream).try_for_each(feed));
}

/// The input is the stream as sent, and its parts are what each read of the socket gives.
pub fn frames(input: &[u8]) {
    capture(input, |stream, feed| {
        let mut frames = Frames::default();
        for mut part in parts(stream) {
            while !part.is_empty() {
                let count = std::io::Read::read(&mut part, frames.space()).expect("a slice can be read");
                assert!(count > 0, "there is always space for more");
                frames.filled(count);
                while let Some(frame) = frames.next_frame().map_err(Ending::Invalid)? {
                    feed(frame)?;
                }
            }
        }
        Ok(())
    });
}

type Feed<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Ending>;

/// The first two bytes choose the protocol and the welcome's flags, and `send` makes frames of the rest.
fn capture(input: &[u8], send: impl FnOnce(&[u8], Feed) -> Result<(), Ending>) {
    let [protocol, flags, stream @ ..] = input else { return };
    let protocol = Protocol::NEWEST_FIRST[usize::from(*protocol) % Protocol::NEWEST_FIRST.len()];
    let mut decoder = Decoder::new(&welcome(protocol, *flags), small_limits());
    let mut session = Session::default();
    let sent = send(stream, &mut |frame| {
        decoder.feed(frame, &mut session)?;
        if decoder.said_goodbye() {
            decoder.ask_last_questions();
        }
        decoder.encode_queries(&mut Vec::new());
        Ok(decoder.commit(&mut session)?)
    });
    decoder.finish(sent.err().unwrap_or(Ending::Vanished), &mut session);
    session.summarise();
}

/// The welcome of a client whose ticks are nanoseconds, so that the items can reach every time.
fn welcome(protocol: Protocol, flags: u8) -> Welcome {
    let mut bytes = vec![0; Welcome::size(protocol)];
    bytes[..8].copy_from_slice(&1f64.to_le_bytes());
    // After the flags come the CPU, the program's name and the host's description.
    bytes[Welcome::size(protocol) - (1 + 17 + 64 + 1024)] = flags;
    let mut welcome = Welcome::parse(protocol, &bytes).expect("the welcome is valid");
    welcome.sampling_period_ns = 100;
    welcome
}
