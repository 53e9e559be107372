//! A connection that has logged in: its state, and the loop that answers its messages.

use std::convert::Infallible;
use std::io;

use pgwire::messages::response::{ReadyForQuery, TransactionStatus};
use tokio::time::timeout;
use tracedock_sql::MAX_STATEMENT_BYTES;

use super::Service;
use super::cancel::Canceller;
use super::extended::{Portal, Prepared};
use super::failure::{Result, Stop, violation};
use super::named::Named;
use super::wire::{Frame, Wire};
use crate::query::Queries;

/// A statement somewhat over its own limit is refused by the engine, which leaves the connection open.
pub const MAX_MESSAGE_BYTES: usize = 2 * MAX_STATEMENT_BYTES;
/// Drivers keep a few hundred by default.
const MAX_PREPARED_STATEMENTS: usize = 1024;
const MAX_PORTALS: usize = 1024;

pub struct Connection<'a> {
    pub service: &'a Service,
    pub queries: Queries,
    pub wire: &'a mut Wire,
    pub canceller: Canceller<'a>,
    pub statements: Named<Prepared>,
    pub portals: Named<Portal>,
    /// Drivers decide by this whether to send `BEGIN`, and portals last until it ends. It has no other effect.
    pub is_in_transaction: bool,
    /// The client has been told that the server is ready, and has sent nothing since.
    is_idle: bool,
    /// A message of an extended query has failed, so those up to the next `Sync` are dropped.
    is_skipping: bool,
}

impl<'a> Connection<'a> {
    pub async fn serve(service: &'a Service, queries: Queries, wire: &'a mut Wire) -> Result<Infallible> {
        let canceller = service.cancellers.add()?;
        wire.send(canceller.key_data())?;
        let mut connection = Self {
            service,
            queries,
            wire,
            canceller,
            statements: Named::new("prepared statement", MAX_PREPARED_STATEMENTS),
            portals: Named::new("portal", MAX_PORTALS),
            is_in_transaction: false,
            is_idle: false,
            is_skipping: false,
        };
        connection.become_ready().await?;
        loop {
            let frame = connection.next_frame().await?;
            let is_simple = frame.tag == b'Q' && !connection.is_skipping;
            match connection.answer(frame).await {
                Ok(()) => connection.wire.flush_if_full().await?,
                Err(Stop::Failed(failure)) => {
                    connection.wire.send(failure.response("ERROR"))?;
                    connection.wire.flush().await?;
                    connection.is_skipping = true;
                }
                Err(stop) => return Err(stop),
            }
            if is_simple {
                connection.become_ready().await?;
            }
            // Messages that were sent ahead need no waiting, and would otherwise keep the thread.
            tokio::task::consume_budget().await;
        }
    }

    async fn next_frame(&mut self) -> Result<Frame> {
        let timeouts = &self.service.timeouts;
        // The rows of a half fetched answer count against the memory of all queries. The connection stays, since some
        // drivers leave an answer so whenever they want only its first row.
        if self.portals.values().any(|portal| portal.holds_rows())
            && timeout(timeouts.rows, self.wire.wait_for_input()).await.is_err()
        {
            self.portals.values().for_each(Portal::drop_rows);
        }
        self.wire.wait_for_input().await?;
        if std::mem::take(&mut self.is_idle) {
            self.canceller.renew();
        }
        let timed_out = |_| violation("the rest of a message did not come in time (--idle-timeout)");
        timeout(timeouts.message, self.wire.read(MAX_MESSAGE_BYTES)).await.map_err(timed_out)?
    }

    async fn answer(&mut self, frame: Frame) -> Result<()> {
        match frame.tag {
            b'X' => Err(Stop::Closed),
            b'S' => Ok(self.become_ready().await?),
            _ if self.is_skipping => Ok(()),
            b'Q' => self.simple_query(frame).await,
            b'P' => self.parse(frame).await,
            b'B' => self.bind(frame),
            b'D' => self.describe(frame.decode()?),
            b'E' => self.execute(frame.decode()?).await,
            b'C' => self.close(frame.decode()?),
            b'H' => Ok(self.wire.flush().await?),
            tag => Err(violation(format!("messages of type {:?} are not supported", char::from(tag)))),
        }
    }

    async fn become_ready(&mut self) -> io::Result<()> {
        self.is_skipping = false;
        self.is_idle = true;
        if !self.is_in_transaction {
            self.portals.clear();
        }
        // An error leaves a transaction usable, since it has nothing to undo.
        let status = if self.is_in_transaction { TransactionStatus::Transaction } else { TransactionStatus::Idle };
        self.wire.send(ReadyForQuery::new(status))?;
        self.wire.flush().await
    }
}
