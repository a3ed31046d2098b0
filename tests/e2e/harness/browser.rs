//! Headless Chromium, driven through the WebDriver protocol.

use std::{path::PathBuf, process::Command};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{RUNTIME, Tether, eventually};

// WebDriver's codes for keys.
pub const ENTER: char = '\u{e007}';
pub const ESCAPE: char = '\u{e00c}';
pub const PAGE_DOWN: char = '\u{e00f}';
pub const DOWN: char = '\u{e015}';

const FLAGS: [&str; 8] = [
    "--headless",
    "--window-size=1360,900",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

/// Ends when dropped.
pub struct Browser {
    client: kube::Client,
    session: String,
    _driver: Tether,
    _folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("driver.log");
        let driver = Tether::program(Command::new(on_path("chromedriver")).arg("--port=0"), &log);
        let mut port = None;
        eventually(true, || {
            let said = std::fs::read_to_string(&log).unwrap();
            let rest = said.split_once("started successfully on port ").map(|(_, rest)| rest);
            port = rest.and_then(|rest| rest.split_once('.')?.0.parse::<u16>().ok());
            port.is_some()
        });
        let config =
            kube::Config::new(format!("http://127.0.0.1:{}", port.unwrap()).parse().unwrap());
        let client = RUNTIME.block_on(async { flotilla_runtime::connect::client(config).unwrap() });
        let mut browser =
            Self { client, session: "/session".into(), _driver: driver, _folder: folder };

        let mut flags = Vec::from(FLAGS.map(str::to_owned));
        flags.push(format!("--user-data-dir={}", log.with_file_name("profile").display()));
        // Chromium's sandbox refuses to run as root.
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"goog:loggingPrefs": {"browser": "SEVERE"},
            "goog:chromeOptions": {"binary": on_path("chromium"), "args": flags}});
        let started = browser.post("", &json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/session/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("/url", &json!({"url": "about:blank"}));
        self.post("/url", &json!({"url": url}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The visible text of each match, with every run of white space as one space.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let found = format!("[...document.querySelectorAll({})]", json!(selector));
        let read = r"filter(it => it.checkVisibility()).map(it => it.innerText.replace(/\s+/g, ' ').trim())";
        serde_json::from_value(self.evaluate(&format!("{found}.{read}"))).unwrap()
    }

    /// Waits until some match shows `part`.
    #[track_caller]
    pub fn expect(&self, selector: &str, part: &str) {
        eventually(None, || {
            Some((part, self.texts(selector)))
                .filter(|(_, texts)| !texts.iter().any(|text| text.contains(part)))
        });
    }

    /// Presses keys, wherever the focus is.
    pub fn press(&self, keys: &str) {
        let stroke =
            |key: char| ["keyDown", "keyUp"].map(|half| json!({"type": half, "value": key}));
        let actions: Value = keys.chars().flat_map(stroke).collect();
        self.post(
            "/actions",
            &json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// Has the system prefer `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.post(
            "/goog/cdp/execute",
            &json!({"cmd": "Emulation.setEmulatedMedia", "params": features}),
        );
    }

    /// The console's errors since the last call, violations of the content policy among them.
    pub fn errors(&self) -> Value {
        self.post("/se/log", &json!({"type": "browser"}))
    }

    /// Saves a picture in the folder that `FLOTILLA_SCREENSHOTS` names, if it is set.
    pub fn photograph(&self, name: &str) {
        if let Some(folder) = std::env::var_os("FLOTILLA_SCREENSHOTS") {
            let command = json!({"cmd": "Page.captureScreenshot", "params": {}});
            let data = self.post("/goog/cdp/execute", &command)["data"].take();
            let ByteString(picture) = serde_json::from_value(data).unwrap();
            std::fs::write(PathBuf::from(folder).join(format!("{name}.png")), picture).unwrap();
        }
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let request = http::Request::post(format!("{}{path}", self.session));
        let request =
            request.header("content-type", "application/json").body(body.to_string().into_bytes());
        let answer = RUNTIME.block_on(self.client.request::<Value>(request.unwrap()));
        answer.unwrap_or_else(|error| panic!("WebDriver {path}: {error}"))["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let request = http::Request::delete(&self.session).body(Vec::new()).unwrap();
        let _ = RUNTIME.block_on(self.client.request_text(request));
    }
}

fn on_path(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = std::env::split_paths(&path).map(|folder| folder.join(program));
    places.find(|place| place.is_file()).unwrap_or_else(|| panic!("{program} is not on PATH"))
}
