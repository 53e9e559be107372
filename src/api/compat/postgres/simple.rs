//! A simple query: any number of statements with no parameters, answered as text. The first error ends it.

use std::sync::Arc;

use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use pgwire::messages::simplequery::Query;
use tracedock_sql::postgres::{Formats, Request};

use super::command::Command;
use super::connection::Connection;
use super::failure::{Result, Stop};
use super::run::row_description;
use super::wire::Frame;
use super::words::statements;

impl Connection<'_> {
    pub async fn simple_query(&mut self, frame: Frame) -> Result<()> {
        frame.check_strings(1)?;
        let query = frame.decode::<Query>()?.query;
        self.statements.remove("");
        self.portals.remove("");
        let mut is_empty = true;
        for place in statements(&query) {
            is_empty = false;
            match self.simple_statement(&query[place.clone()]).await {
                Err(Stop::Failed(failure)) => return Err(failure.after(&query[..place.start]).into()),
                outcome => outcome?,
            }
            self.wire.flush_if_full().await?;
            tokio::task::consume_budget().await;
        }
        if is_empty {
            self.wire.send(EmptyQueryResponse::new())?;
        }
        Ok(())
    }

    async fn simple_statement(&mut self, statement: &str) -> Result<()> {
        let text = Formats::default();
        if let Some(command) = Command::parse(statement)? {
            if let Some(rows) = command.rows(text.clone()) {
                self.wire.send(row_description(&rows.columns, &text))?;
                self.wire.send_bytes(&rows.messages);
            }
            let tag = self.obey(&command)?;
            return Ok(self.wire.send(CommandComplete::new(tag.to_owned()))?);
        }
        let cursor = self.start(statement.into(), Arc::new(Request::Run(Vec::new())), text.clone()).await?;
        self.wire.send(row_description(&cursor.rows.columns, &text))?;
        self.send_rows(cursor, u64::MAX).await.map(drop)
    }
}
