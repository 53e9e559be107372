//! The driver against a scripted client on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::*;
use crate::{DialError, Outcome, Rules, Stop, StopReason, connect_any, dial, probe};

const LONG: Duration = Duration::from_secs(60);

fn frame(items: &Items) -> Vec<u8> {
    let block = lz4_flex::block::compress(&items.bytes);
    [fields![block.len() as u32].as_slice(), &block].concat()
}

/// Captures a client that speaks protocol `number` and, once it has accepted us, follows `script`.
fn capture(
    number: u32,
    stall_timeout: Duration,
    script: impl FnOnce(TcpStream, &Stop) + Send,
) -> Result<(Loaded, Outcome), DialError> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let stop = Stop::default();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for mut socket in listener.incoming().take(Protocol::NEWEST_FIRST.len()).flatten() {
                let mut handshake = [0; 12];
                socket.read_exact(&mut handshake).unwrap();
                if handshake[8..] == number.to_le_bytes() {
                    socket.write_all(&[vec![1], welcome_bytes(protocol(number), 0)].concat()).unwrap();
                    return script(socket, &stop);
                }
                socket.write_all(&[2]).unwrap();
            }
        });
        let addresses = [listener.local_addr().unwrap()];
        let connection = dial(LONG, |wait| probe(|_| connect_any(&addresses, &stop), None, wait, &stop))?;
        let mut chain = parts::Chain::default();
        let rules = Rules { limits: &Limits::default(), stall_timeout, rotation: None };
        let outcome = connection.capture(&mut chain, rules, &stop);
        Ok((chain.0.remove(0).0, outcome))
    })
}

/// All that the server sends until it closes the connection.
fn queries(mut socket: TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    bytes
}

fn one_zone(number: u32) -> Items {
    Items::new(number).begin("zone", 1).end(1).clone()
}

#[test]
fn the_oldest_protocol_is_found_and_its_client_released() {
    let (loaded, outcome) = capture(64, LONG, |mut socket, _| {
        for byte in frame(one_zone(64).item(Item::Terminate, &[])) {
            socket.write_all(&[byte]).unwrap();
        }
        assert_eq!(queries(socket), [0; 13]);
    })
    .unwrap();
    assert_eq!((&*outcome.ending.reason(), loaded.state(), loaded.counts().spans), ("finished", "complete", 1));
    assert_eq!(loaded.about.metadata["program"], "game");
    assert_eq!(loaded.about.started_at_unix_ns, 1_700_000_000_000_000_000);
}

#[test]
fn an_unknown_protocol_names_the_supported_releases() {
    let error = capture(70, LONG, |_, _| {}).err().unwrap();
    assert!(error.to_string().contains("0.10.0 to 0.15.0"), "{error}");
}

#[test]
fn a_stream_cut_inside_a_frame_keeps_the_frames_before() {
    let bytes = frame(&one_zone(83)).repeat(2);
    let (loaded, outcome) =
        capture(83, LONG, |mut socket, _| socket.write_all(&bytes[..bytes.len() - 1]).unwrap()).unwrap();
    assert_eq!((&*outcome.ending.reason(), loaded.state(), loaded.counts().spans), ("client_vanished", "partial", 1));
}

#[test]
fn nothing_is_asked_about_a_frame_that_does_not_parse() {
    let mut items = one_zone(83);
    items.item(Item::ZoneBegin(Delta::U16), fields![1u16, 0xbadu64]).bytes.push(250);
    for bytes in [frame(&items), u32::MAX.to_le_bytes().to_vec(), fields![1u32, 0xffu8].clone()] {
        let (loaded, outcome) = capture(83, LONG, |mut socket, _| {
            socket.write_all(&bytes).unwrap();
            assert!(queries(socket).is_empty());
        })
        .unwrap();
        assert_eq!(outcome.ending.reason(), "protocol_error");
        assert!(loaded.diagnostics.first_loss().unwrap().message.contains("at byte 0"));
    }
}

#[test]
fn a_client_that_falls_silent_is_let_go_before_or_after_its_goodbye() {
    for says_goodbye in [false, true] {
        let (loaded, outcome) = capture(83, Duration::from_millis(300), |mut socket, _| {
            let mut items = Items::new(83);
            items.thread(1).begin("zone", 1);
            if says_goodbye {
                items.item(Item::Terminate, &[]);
            }
            socket.write_all(&frame(&items)).unwrap();
            queries(socket);
        })
        .unwrap();
        assert_eq!(outcome.ending.reason(), "client_stalled");
        assert_eq!(loaded.counts().open_spans, 1);
        assert!(loaded.reported("unresolved_names") > 0);
    }
}

#[test]
fn a_stop_releases_a_client_that_never_answers() {
    let (loaded, outcome) = capture(83, LONG, |mut socket, stop| {
        socket.write_all(&frame(Items::new(83).thread(1).begin("zone", 1).end(1))).unwrap();
        socket.read_exact(&mut [0; 13]).unwrap();
        stop.request(StopReason::Shutdown);
        assert!(queries(socket).ends_with(&[0; 13]));
    })
    .unwrap();
    assert_eq!((&*outcome.ending.reason(), loaded.counts().spans), ("server_stopped", 1));
}

#[test]
fn a_thread_that_names_itself_late_is_asked_again_and_may_then_hang_up() {
    for last_name in [Some("renamed"), None] {
        let (loaded, outcome) = capture(83, LONG, |mut socket, _| {
            let name =
                |name: &str| Items::new(83).with_tail(Item::ThreadNameAnswer, fields![7u64], name.as_bytes()).clone();
            for items in [Items::new(83).thread(7).begin("zone", 1).end(1), name("first").item(Item::Terminate, &[])] {
                socket.write_all(&frame(items)).unwrap();
                let mut query = [0; 13];
                socket.read_exact(&mut query).unwrap();
                assert_eq!(query[..2], [2, 7]);
            }
            last_name.into_iter().for_each(|last_name| socket.write_all(&frame(&name(last_name))).unwrap());
        })
        .unwrap();
        assert_eq!((&*outcome.ending.reason(), loaded.diagnostics.len()), ("finished", 0));
        assert_eq!(loaded.catalog.tracks().next().unwrap().1.name, last_name.unwrap_or("first"));
    }
}
