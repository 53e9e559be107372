//! Where a service's profiles are, from a URL as someone would type or paste it.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use tracedock_model::ScrapedProfile;

use crate::error::{Code, Error, Result};

const MAX_URL_BYTES: usize = 1000;
const USUAL_FOLDER: &str = "/debug/pprof";

pub struct Endpoint {
    /// Without a user and a password.
    url: Url,
    /// The path of the folder that has the profiles, without a slash at the end.
    folder: String,
    /// The profile that the URL named, as in `/debug/pprof/heap`.
    pub profile: Option<ScrapedProfile>,
    /// The value of the `Authorization` header, if the URL had a user or a password.
    pub authorization: Option<String>,
}

impl Endpoint {
    /// No error repeats the URL, since it may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let parsed = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let mut url = parsed.map_err(|error| invalid(&format!("cannot be read ({error})")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("is neither http nor https"));
        }
        if url.as_str().len() > MAX_URL_BYTES {
            return Err(invalid(&format!("has more than {MAX_URL_BYTES} bytes")));
        }
        if url.port() == Some(0) {
            return Err(invalid("has the port 0"));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("has something after its path"));
        }
        // A slash in a password ends the host early, and would make the rest of the password a part of the path.
        if url.path().contains('@') {
            return Err(invalid("has an @ in its path, so a password in it needs percent-encoding"));
        }
        let authorization = take_credentials(&mut url);
        let (folder, profile) = find_folder(url.path().trim_end_matches('/'))?;
        Ok(Self { url, folder, profile, authorization })
    }

    /// The URL as lists and logs show it. Parsing it gives this endpoint again, but for the authorization.
    pub fn public_url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// An IPv6 address has its brackets.
    pub fn host(&self) -> &str {
        self.url.host_str().expect("an HTTP URL has a host")
    }

    pub fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// `HOST:PORT`, and the folder's path unless that is the usual one. Two names of one host give two identities.
    pub fn identity(&self) -> String {
        format!("{}:{}", self.host(), self.port_and_folder())
    }

    /// The part of the identity that follows the host.
    pub fn port_and_folder(&self) -> String {
        let port = self.url.port_or_known_default().expect("HTTP has a default port");
        let folder = if self.folder == USUAL_FOLDER { "" } else { &self.folder };
        format!("{port}{folder}")
    }

    pub fn url_of(&self, profile: ScrapedProfile) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{}", self.folder, profile.path()));
        url
    }
}

fn find_folder(path: &str) -> Result<(String, Option<ScrapedProfile>)> {
    let (parent, last) = path.rsplit_once('/').unwrap_or_default();
    if last == "pprof" {
        return Ok((path.to_owned(), None));
    }
    if parent.ends_with("/pprof") {
        let profile = last.parse().map_err(|cause| invalid(&format!("names a profile, and {cause}")))?;
        return Ok((parent.to_owned(), Some(profile)));
    }
    let prefix = path.strip_suffix("/debug").unwrap_or(path);
    Ok((format!("{prefix}{USUAL_FOLDER}"), None))
}

/// Removes the user and the password, and gives the header that stands for them.
fn take_credentials(url: &mut Url) -> Option<String> {
    let encoded = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and_then(|()| url.set_password(None)).expect("an HTTP URL has a host");
    let credentials: Vec<u8> = percent_encoding::percent_decode_str(&encoded).collect();
    (credentials != b":").then(|| format!("Basic {}", BASE64_STANDARD.encode(credentials)))
}

fn invalid(fault: &str) -> Error {
    Code::InvalidRequest.with(format!("the url {fault}; it should look like http://127.0.0.1:6060"))
}
