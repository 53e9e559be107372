use std::sync::LazyLock;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::{Body, Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::wait_for;

/// A server's API. A path that starts with `/` is from the root, and any other is under `/api/v1/`.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    token: Option<String>,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn try_from(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send()?;
        Ok(Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.bytes()?.into(),
        })
    }

    #[track_caller]
    pub fn from(request: RequestBuilder) -> Self {
        Self::try_from(request).unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The JSON body, after asserting the status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts a problem document whose detail contains `mention`.
    #[track_caller]
    pub fn expect_problem(&self, status: u16, code: &str, mention: &str) {
        let problem = self.expect(status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!((&problem["status"], &problem["code"]), (&json!(status), &json!(code)), "{problem}");
        assert!(problem["detail"].as_str().unwrap().contains(mention), "{problem}");
    }
}

impl Api {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), token: None }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { url: self.url.clone(), token: Some(token.to_owned()) }
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        static CLIENT: LazyLock<Client> = LazyLock::new(|| {
            #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
            rustls::crypto::ring::default_provider().install_default().ok();
            Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(120)).build().unwrap()
        });
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        let request =
            CLIENT.request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{prefix}{path}", self.url));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl Into<Body>) -> Reply {
        Reply::from(self.request(method, path).body(body))
    }

    #[track_caller]
    pub fn fetch(&self, path: &str) -> Reply {
        Reply::from(self.request("GET", path))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.fetch(path).expect(200)
    }

    /// Every item of a list, over all its pages.
    #[track_caller]
    pub fn items(&self, path: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut page = self.get(path);
        loop {
            items.append(page["items"].as_array_mut().unwrap());
            let Some(cursor) = page["next_cursor"].as_str() else { return items };
            page = Reply::from(self.request("GET", path).query(&[("cursor", cursor)])).expect(200);
        }
    }

    /// The rows of an SQL query, each as an array.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> Value {
        let answer = self.send("POST", "sql", statement.to_owned()).expect(200);
        let names = answer["columns"].as_array().unwrap().iter().map(|column| column["name"].as_str().unwrap());
        let row = |item: &Value| names.clone().map(|name| item[name].clone()).collect::<Value>();
        answer["items"].as_array().unwrap().iter().map(row).collect()
    }

    /// Creates a stream. Like the other helpers here it gives `sessions/ID`, the start of the session's paths.
    #[track_caller]
    pub fn create(&self, body: Value) -> String {
        Self::path_of(&self.send("POST", "sessions", body.to_string()).expect(201))
    }

    pub fn path_of(session: &Value) -> String {
        format!("sessions/{}", session["id"].as_str().unwrap())
    }

    #[track_caller]
    pub fn put_batch(&self, session: &str, number: usize, body: impl Into<Body>) {
        self.send("PUT", &format!("{session}/batches/{number}"), body).expect(201);
    }

    #[track_caller]
    pub fn finish(&self, session: &str, batches: usize) -> Value {
        self.send("POST", &format!("{session}/finish"), json!({"batches": batches}).to_string()).expect(200)
    }

    /// A finished session of one JSON batch. `create` is the body that creates it.
    #[track_caller]
    pub fn record(&self, create: Value, batch: Value) -> String {
        let session = self.create(create);
        self.put_batch(&session, 0, batch.to_string());
        self.finish(&session, 1);
        session
    }

    #[track_caller]
    pub fn upload(&self, bytes: impl Into<Body>) -> String {
        Self::path_of(&self.send("POST", "uploads", bytes).expect(201))
    }

    /// Uploads a file under `tests/fixtures`.
    #[track_caller]
    pub fn upload_fixture(&self, name: &str) -> String {
        self.upload(std::fs::read(super::path("tests/fixtures").join(name)).unwrap())
    }

    #[track_caller]
    pub fn wait_until(&self, session: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.get(session)).filter(&condition))
    }

    #[track_caller]
    pub fn wait_until_ended(&self, session: &str) -> Value {
        self.wait_until(session, "the session to end", |session| session["state"] != "live")
    }
}
