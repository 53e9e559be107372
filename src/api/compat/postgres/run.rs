//! Runs a statement in the engine, and sends its rows.

use std::sync::Arc;

use bytes::Buf;
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::response::CommandComplete;
use tracedock_sql::Request;
use tracedock_sql::arrow::datatypes::SchemaRef;
use tracedock_sql::postgres::{self, Column, Formats, RowEncoder, Rows};

use super::connection::{Connection, MAX_MESSAGE_BYTES};
use super::failure::{self, Failure, Result};
use crate::query::Reservation;
use crate::query::sql::{Chunks, Running, SessionScope};

const UNSPECIFIED: i8 = -1;

/// The rows that a statement has yet to send. Dropping this stops it.
pub struct Cursor {
    statement: Arc<str>,
    pub rows: Rows,
    /// How much of `rows` has been sent.
    sent_bytes: usize,
    _memory: Reservation,
    rest: Option<Running<Rows>>,
}

impl Connection<'_> {
    pub async fn start(&mut self, text: Arc<str>, request: Arc<postgres::Request>, formats: Formats) -> Result<Cursor> {
        let request = Request { text: text.clone(), postgres: Some(request) };
        let sql = &self.service.app.sql;
        let queries = self.queries.clone();
        let encoder = move |schema: &SchemaRef| RowEncoder::new(schema, formats.clone());
        let run = sql.run(&queries, request, SessionScope::default(), encoder);
        let Chunks { first, rest } = self.while_wanted(&text, run).await?;
        Ok(self.cursor(text, first, rest))
    }

    fn cursor(&self, statement: Arc<str>, rows: Rows, rest: Option<Running<Rows>>) -> Cursor {
        let memory = self.service.app.engine.budget.count_reply(rows.messages.len());
        Cursor { statement, rows, sent_bytes: 0, _memory: memory, rest }
    }

    /// Drops `work`, which stops the statement, if the client cancels it or leaves.
    async fn while_wanted<T>(
        &mut self,
        statement: &str,
        work: impl Future<Output = crate::error::Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = self.canceller.token.cancelled() => {
                Err(Failure::new(failure::QUERY_CANCELED, "the statement was cancelled at the client's request").into())
            }
            stop = self.wire.until_closed(MAX_MESSAGE_BYTES) => Err(stop),
            outcome = work => Ok(outcome.map_err(|error| Failure::of_statement(error, statement))?),
        }
    }

    /// Sends up to `max_rows` rows, and gives the cursor back if there are more. Only a statement that has ended well
    /// gets its `CommandComplete`.
    pub async fn send_rows(&mut self, mut cursor: Cursor, max_rows: u64) -> Result<Option<Cursor>> {
        let mut count = 0;
        loop {
            while let unsent @ [_, ..] = &cursor.rows.messages[cursor.sent_bytes..] {
                if count == max_rows {
                    return Ok(Some(cursor));
                }
                // A message has a tag, and then the length of the rest.
                let bytes = 1 + (&unsent[1..]).get_u32() as usize;
                self.wire.send_bytes(&unsent[..bytes]);
                self.wire.flush_if_full().await?;
                cursor.sent_bytes += bytes;
                count += 1;
            }
            let statement = cursor.statement.clone();
            let Some(running) = cursor.rest.take() else { break };
            drop(cursor);
            let (rows, rest) = self.while_wanted(&statement, running.next()).await?;
            cursor = self.cursor(statement, rows, rest);
        }
        self.wire.send(CommandComplete::new(format!("SELECT {count}")))?;
        Ok(None)
    }
}

pub fn row_description(columns: &[Column], formats: &Formats) -> RowDescription {
    let field = |(index, column): (usize, &Column)| {
        let mut field = FieldDescription::default();
        // A zero byte would end the name.
        field.name = column.name.replace('\0', "\u{fffd}");
        field.type_id = column.kind.oid();
        field.type_size = UNSPECIFIED.into();
        field.type_modifier = UNSPECIFIED.into();
        field.format_code = formats.is_binary(index).into();
        field
    };
    RowDescription::new(columns.iter().enumerate().map(field).collect())
}
