//! An extended query. `Parse` prepares a statement, `Bind` makes a portal of it and its values, and `Execute` runs
//! that.
//!
//! A prepared statement keeps its text and its types but no plan, since a plan belongs to one run and its memory.

use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, PortalSuspended,
    TARGET_TYPE_BYTE_PORTAL, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use tracedock_sql::postgres::{Column, Formats, Parameter, Request, Scalar, Type};

use super::command::Command;
use super::connection::Connection;
use super::failure::{self, Failure, Result, violation};
use super::run::{Cursor, row_description};
use super::wire::Frame;
use super::words::statements;

/// The ids by which a client leaves the type of a parameter open.
const OPEN_OIDS: [u32; 2] = [0, 705];

#[derive(Clone)]
pub struct Prepared {
    body: Body,
    /// Each with the id that the client knows it by.
    parameters: Arc<[(u32, Type)]>,
    /// `None` if it gives no rows.
    columns: Option<Arc<[Column]>>,
    bytes: usize,
}

#[derive(Clone)]
enum Body {
    Empty,
    Command(Command),
    Query(Arc<str>),
}

pub struct Portal {
    statement: Prepared,
    formats: Formats,
    progress: Progress,
}

enum Progress {
    Bound(Vec<Parameter>),
    Suspended(Cursor),
    Finished,
    /// It must not look finished, or a client that asked again would take the rows so far for the whole answer.
    Failed,
}

impl Portal {
    pub fn holds_rows(&self) -> bool {
        matches!(self.progress, Progress::Suspended(_))
    }

    pub fn drop_rows(&mut self) {
        if self.holds_rows() {
            self.progress = Progress::Failed;
        }
    }
}

impl Connection<'_> {
    pub async fn parse(&mut self, frame: Frame) -> Result<()> {
        frame.check_strings(2)?;
        let message_bytes = frame.body.len();
        let Parse { name, query, type_oids, .. } = frame.decode()?;
        let name = name.unwrap_or_default();
        self.statements.vacate(&name, failure::DUPLICATE_PREPARED_STATEMENT)?;
        let declared: Vec<_> = type_oids.iter().copied().map(declared_type).try_collect()?;
        let several = |_| Failure::new(failure::SYNTAX_ERROR, "only one statement can be prepared at a time");
        let place = statements(&query).at_most_one().map_err(several)?;
        let body = match place {
            None => Body::Empty,
            // What comes before the statement is kept, since the position of an error counts it.
            Some(place) => Command::parse(&query[place.clone()])?
                .map_or_else(|| Body::Query(query[..place.end].into()), Body::Command),
        };

        let mut types = Vec::from_iter(declared.iter().map(|kind| kind.unwrap_or(Scalar::Text.single())));
        let columns = match &body {
            Body::Empty => None,
            Body::Command(command) => command.rows(Formats::default()).map(|rows| rows.columns),
            Body::Query(text) => {
                let request = Arc::new(Request::Describe { declared: declared.clone(), parameters: OnceLock::new() });
                let cursor = self.start(text.clone(), request.clone(), Formats::default()).await?;
                types = request.parameter_types().to_vec();
                Some(cursor.rows.columns)
            }
        };
        let with_oid = |(index, kind): (usize, Type)| match declared.get(index) {
            Some(Some(_)) => (type_oids[index], kind),
            _ => (kind.oid(), kind),
        };
        let parameters: Arc<[_]> = types.into_iter().enumerate().map(with_oid).collect();
        let column_bytes = columns.iter().flat_map(|all| &**all).map(|column| size_of::<Column>() + column.name.len());
        let bytes = message_bytes + size_of_val(&*parameters) + column_bytes.sum::<usize>();
        self.statements.insert(name, Prepared { body, parameters, columns, bytes }, bytes)?;
        Ok(self.wire.send(ParseComplete::new())?)
    }

    pub fn bind(&mut self, frame: Frame) -> Result<()> {
        let message_bytes = frame.body.len();
        let bind: Bind = frame.decode()?;
        let name = bind.portal_name.unwrap_or_default();
        self.portals.vacate(&name, failure::DUPLICATE_CURSOR)?;
        let statement =
            self.statements.get(&bind.statement_name.unwrap_or_default(), failure::INVALID_STATEMENT_NAME)?;
        let count = statement.parameters.len();
        if bind.parameters.len() != count {
            let message = format!("the statement has {count} parameters, and {} were given", bind.parameters.len());
            return Err(Failure::new(failure::PROTOCOL_VIOLATION, message).into());
        }
        let given_as = formats(&bind.parameter_format_codes, count)?;
        let formats = formats(&bind.result_column_format_codes, statement.columns.as_ref().map_or(0, |all| all.len()))?;
        let values = bind.parameters.into_iter().zip(&*statement.parameters).enumerate();
        let values = values.map(|(index, (bytes, (_, kind)))| Parameter {
            kind: *kind,
            is_binary: given_as.is_binary(index),
            bytes,
        });
        // A portal keeps its statement in memory even if that is closed.
        let bytes = message_bytes + statement.bytes + count * size_of::<Parameter>();
        let portal = Portal { statement: statement.clone(), formats, progress: Progress::Bound(values.collect()) };
        self.portals.insert(name, portal, bytes)?;
        Ok(self.wire.send(BindComplete::new())?)
    }

    pub fn describe(&mut self, Describe { target_type, name, .. }: Describe) -> Result<()> {
        let name = name.unwrap_or_default();
        let (columns, formats) = match target_type {
            TARGET_TYPE_BYTE_STATEMENT => {
                let statement = self.statements.get(&name, failure::INVALID_STATEMENT_NAME)?;
                self.wire
                    .send(ParameterDescription::new(statement.parameters.iter().map(|(oid, _)| *oid).collect()))?;
                (&statement.columns, &Formats::default())
            }
            TARGET_TYPE_BYTE_PORTAL => {
                let portal = self.portals.get(&name, failure::INVALID_CURSOR_NAME)?;
                (&portal.statement.columns, &portal.formats)
            }
            _ => return Err(violation("only a statement or a portal can be described")),
        };
        Ok(match columns {
            Some(columns) => self.wire.send(row_description(columns, formats)),
            None => self.wire.send(NoData::new()),
        }?)
    }

    pub async fn execute(&mut self, Execute { name, max_rows, .. }: Execute) -> Result<()> {
        let name = name.unwrap_or_default();
        let portal = self.portals.get(&name, failure::INVALID_CURSOR_NAME)?;
        let Prepared { body, columns, .. } = portal.statement.clone();
        let formats = portal.formats.clone();
        let text = match body {
            Body::Query(text) => text,
            Body::Empty => return Ok(self.wire.send(EmptyQueryResponse::new())?),
            Body::Command(command) => {
                command.rows(formats).into_iter().for_each(|rows| self.wire.send_bytes(&rows.messages));
                let tag = self.obey(&command)?;
                return Ok(self.wire.send(CommandComplete::new(tag.to_owned()))?);
            }
        };
        let cursor = match std::mem::replace(&mut portal.progress, Progress::Failed) {
            Progress::Bound(values) => {
                let cursor = self.start(text, Arc::new(Request::Run(values)), formats).await?;
                check_types(&columns.unwrap_or_default(), &cursor.rows.columns)?;
                cursor
            }
            Progress::Suspended(cursor) => cursor,
            Progress::Finished => {
                portal.progress = Progress::Finished;
                return Ok(self.wire.send(CommandComplete::new("SELECT 0".to_owned()))?);
            }
            Progress::Failed => {
                let message = "the portal has failed, or its rows were not fetched in time (--write-timeout)";
                return Err(Failure::new(failure::INVALID_CURSOR_NAME, message).into());
            }
        };
        let max_rows = u64::try_from(max_rows).ok().filter(|rows| *rows > 0).unwrap_or(u64::MAX);
        let rest = self.send_rows(cursor, max_rows).await?;
        if rest.is_some() {
            self.wire.send(PortalSuspended::new())?;
        }
        self.portals.get(&name, failure::INVALID_CURSOR_NAME)?.progress =
            rest.map_or(Progress::Finished, Progress::Suspended);
        Ok(())
    }

    pub fn close(&mut self, Close { target_type, name, .. }: Close) -> Result<()> {
        match target_type {
            TARGET_TYPE_BYTE_STATEMENT => self.statements.remove(&name.unwrap_or_default()),
            TARGET_TYPE_BYTE_PORTAL => self.portals.remove(&name.unwrap_or_default()),
            _ => return Err(violation("only a statement or a portal can be closed")),
        }
        Ok(self.wire.send(CloseComplete::new())?)
    }
}

fn declared_type(oid: u32) -> Result<Option<Type>, Failure> {
    if OPEN_OIDS.contains(&oid) {
        return Ok(None);
    }
    let message = || format!("a parameter of the type with the id {oid} is not supported; send it as text");
    Type::with_oid(oid).map(Some).ok_or_else(|| Failure::new(failure::FEATURE_NOT_SUPPORTED, message()))
}

/// The formats of `count` values.
fn formats(codes: &[i16], count: usize) -> Result<Formats, Failure> {
    if (codes.len() > 1 && codes.len() != count) || codes.iter().any(|code| !matches!(code, 0 | 1)) {
        let message = format!("expected no format, one, or {count}, each of them 0 or 1");
        return Err(Failure::new(failure::PROTOCOL_VIOLATION, message));
    }
    Ok(Formats(codes.iter().map(|code| *code == 1).collect()))
}

/// The client reads each value as the type that it was told, so any other would be misread.
fn check_types(described: &[Column], actual: &[Column]) -> Result<(), Failure> {
    if described.iter().map(|column| column.kind).eq(actual.iter().map(|column| column.kind)) {
        return Ok(());
    }
    let message = "the types of the columns depend on the values of the parameters; cast the columns";
    Err(Failure::new(failure::FEATURE_NOT_SUPPORTED, message))
}
