//! What we ask the client. Its events carry pointers, and only it can say what they point to.
//!
//! Every build of every client answers each of these queries with exactly one item. Tracy's other queries (source
//! files, machine code, other processes' names) go unanswered by some builds, which is what hangs a program at exit.

use std::collections::VecDeque;

use crate::protocol::Protocol;

/// The limit on unanswered queries. The client's symbol queue holds 8192, and overfilling it at exit hangs the program.
const MAX_IN_FLIGHT: usize = 4000;

/// The numbers are those of Tracy's `ServerQuery`, except that `Address` is 9 in protocol 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    Terminate = 0,
    String = 1,
    ThreadName = 2,
    Location = 3,
    PlotName = 4,
    FrameName = 5,
    FiberName = 7,
    Address = 10,
}

impl Query {
    pub fn encode(self, protocol: Protocol, argument: u64, bytes: &mut Vec<u8>) {
        bytes.push(if self == Self::Address && protocol.number() == 64 { 9 } else { self as u8 });
        bytes.extend(argument.to_le_bytes());
        bytes.extend([0; 4]);
    }
}

/// How many queries there have been. Those of one kind are answered in order.
#[derive(Clone, Copy, Default)]
pub struct Asked {
    pub names: u64,
    addresses: u64,
}

#[derive(Default)]
pub struct Queries {
    asked: Asked,
    names: VecDeque<(Query, u64)>,
    addresses: VecDeque<u64>,
    names_in_flight: usize,
    addresses_in_flight: usize,
    lacks_symbols: bool,
}

impl Queries {
    pub fn ask(&mut self, query: Query, argument: u64) {
        match query {
            Query::Address if self.lacks_symbols => {}
            Query::Address => {
                self.asked.addresses += 1;
                self.addresses.push_back(argument);
            }
            _ => {
                self.asked.names += 1;
                self.names.push_back((query, argument));
            }
        }
    }

    pub fn asked(&self) -> Asked {
        self.asked
    }

    /// Whether all that is still open was asked after `earlier`.
    pub fn has_answered(&self, earlier: Asked) -> bool {
        let open_names = self.names.len() + self.names_in_flight;
        open_names as u64 <= self.asked.names - earlier.names
            && self.open_addresses() as u64 <= self.asked.addresses - earlier.addresses
    }

    pub fn count_name_answer(&mut self) {
        self.names_in_flight = self.names_in_flight.saturating_sub(1);
    }

    pub fn count_address_answer(&mut self) {
        self.addresses_in_flight = self.addresses_in_flight.saturating_sub(1);
    }

    /// The client cannot resolve addresses, so it is asked about no more of them.
    pub fn give_up_on_addresses(&mut self) {
        self.lacks_symbols = true;
        self.addresses.clear();
    }

    /// Appends the queries that the client has room for.
    ///
    /// Addresses get only half the room, and wait until every name is known: an exiting client answers in order, and
    /// can take many seconds over one address.
    pub fn encode(&mut self, protocol: Protocol, bytes: &mut Vec<u8>) {
        let names = self.names.len().min(MAX_IN_FLIGHT / 2 - self.names_in_flight);
        self.names.drain(..names).for_each(|(query, argument)| query.encode(protocol, argument, bytes));
        self.names_in_flight += names;
        if self.names_in_flight > 0 {
            return;
        }

        let addresses = self.addresses.len().min(MAX_IN_FLIGHT / 2 - self.addresses_in_flight);
        self.addresses.drain(..addresses).for_each(|address| Query::Address.encode(protocol, address, bytes));
        self.addresses_in_flight += addresses;
    }

    pub fn open(&self) -> usize {
        self.names.len() + self.names_in_flight + self.open_addresses()
    }

    pub fn open_addresses(&self) -> usize {
        self.addresses.len() + self.addresses_in_flight
    }
}
