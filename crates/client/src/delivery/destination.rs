//! Finds the project that a folder of the spool is meant for, whatever token or project the flushing command has.

use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use tracedock_model::Project;

use super::Delivery;
use crate::api::TokenDestination;
use crate::{Client, Error};

/// The least time that the server is given to name a project.
const MIN_TIMEOUT: Duration = Duration::from_secs(5);

/// What a command knew of where its captures go. It is stored in the spool, so the names must not change.
#[derive(Serialize, Deserialize)]
pub struct Destination {
    pub project: Option<Project>,
    pub token_id: Option<String>,
    /// The server has put a session into `project`, so the name is not mistyped.
    pub has_taken: bool,
}

/// The client that sends a folder.
pub struct Route {
    pub client: Client,
    /// Nothing says that the folder was meant for the client's project.
    pub is_guess: bool,
}

impl Route {
    pub fn certain(client: Client) -> Self {
        Self { client, is_guess: false }
    }

    /// `destination` is `None` for a folder of the first release, which goes where the flushing command would send.
    pub fn find(
        delivery: &Delivery,
        destination: Option<&Destination>,
        fallback: Option<&Project>,
    ) -> Result<Self, Error> {
        let to = |project: Option<&Project>| Self::certain(delivery.client.in_project(project.cloned()));
        let timeout = delivery.max_wait.max(MIN_TIMEOUT);
        let ask = |project: Option<&Project>, token: Option<&str>| {
            let client = to(project).client;
            let request = client.request(Method::GET, "destination").query(&[("token", token)]).timeout(timeout);
            client.json(request).map(|TokenDestination { project }| project)
        };
        let is_own = destination.is_some_and(|destination| destination.token_id == delivery.token_id);

        if let Some(Destination { project: Some(project), has_taken, .. }) = destination {
            // The server refuses a mistyped project in the same words as another team's. So only the token that
            // spooled a folder may send it elsewhere.
            return match (is_own && !has_taken).then(|| ask(Some(project), None)) {
                Some(Err(error)) if error.has_code(&["forbidden"]) => match fallback {
                    Some(_) => Ok(to(fallback)),
                    None => {
                        Err(Error::Invalid(format!("{error}; if it was mistyped, give the right one as --project")))
                    }
                },
                Some(Err(error)) if error.is_transient() => Err(error),
                _ => Ok(to(Some(project))),
            };
        }

        let token_id = destination.and_then(|destination| destination.token_id.as_deref());
        match ask(None, (!is_own).then(|| token_id.unwrap_or_default())) {
            Ok(Some(project)) => Ok(to(Some(&project))),
            Ok(None) if destination.is_none() => Ok(Self { client: delivery.client.clone(), is_guess: true }),
            Ok(None) if fallback.is_some() => Ok(to(fallback)),
            Ok(None) => Err(Error::Invalid(
                "no project was chosen for it, and its token does not tell which it is; give one as --project"
                    .to_owned(),
            )),
            // A server that has no projects lacks the route.
            Err(error) if error.has_code(&["not_found"]) => Ok(to(None)),
            Err(error) => Err(error),
        }
    }
}
