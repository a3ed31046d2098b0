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

const TEXT_OF: &str = r"(it => it.innerText.replace(/\s+/g, ' ').trim())";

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

    /// Opens a window beside the others, and turns to it. Gives its handle.
    pub fn open_window(&self, url: &str) -> Value {
        let handle = self.post("/window/new", &json!({"type": "window"}))["handle"].take();
        self.turn_to(&handle);
        self.post("/url", &json!({"url": url}));
        handle
    }

    pub fn turn_to(&self, window: &Value) {
        self.post("/window", &json!({"handle": window}));
    }

    pub fn back(&self) {
        self.post("/back", &json!({}));
    }

    pub fn address(&self) -> String {
        self.evaluate("location.href").as_str().unwrap().to_owned()
    }

    /// Waits for a match that shows `part`, and clicks it. One script does both, so that no redraw
    /// comes between.
    #[track_caller]
    pub fn click(&self, selector: &str, part: &str) {
        let found = showing(selector, part);
        let script = format!("{found}.slice(0, 1).map(it => (it.focus(), it.click())).length");
        eventually(1, || self.evaluate(&script));
    }

    /// Waits until some match shows `part`, and checks that all of it is seen without scrolling.
    #[track_caller]
    pub fn expect_in_sight(&self, selector: &str, part: &str) {
        self.expect(selector, part);
        let is_inside = "(box => box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth)";
        let found = showing(selector, part);
        let script = format!("{found}.some(it => {is_inside}(it.getBoundingClientRect()))");
        assert_eq!(self.evaluate(&script), true, "{part:?} is out of sight");
    }

    /// Gives the page this many pixels, and waits until it has drawn itself in them.
    pub fn resize(&self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", &metrics);
        self.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))",
        );
    }

    /// For the pages that are opened from now on.
    pub fn live_in(&self, time_zone: &str) {
        self.devtools("Emulation.setTimezoneOverride", &json!({"timezoneId": time_zone}));
        self.devtools("Emulation.setLocaleOverride", &json!({"locale": "en-GB"}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The visible text of each match, with every run of white space as one space.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!("{}.map({TEXT_OF})", showing(selector, ""));
        serde_json::from_value(self.evaluate(&script)).unwrap()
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
        self.devtools("Emulation.setEmulatedMedia", &features);
    }

    /// The console's errors since the last call, violations of the content policy among them.
    pub fn errors(&self) -> Value {
        self.post("/se/log", &json!({"type": "browser"}))
    }

    /// Saves a picture in the folder that `FLOTILLA_SCREENSHOTS` names, if it is set.
    pub fn photograph(&self, name: &str) {
        if let Some(folder) = std::env::var_os("FLOTILLA_SCREENSHOTS") {
            let data = self.devtools("Page.captureScreenshot", &json!({}))["data"].take();
            let ByteString(picture) = serde_json::from_value(data).unwrap();
            std::fs::write(PathBuf::from(folder).join(format!("{name}.png")), picture).unwrap();
        }
    }

    fn devtools(&self, command: &str, parameters: &Value) -> Value {
        self.post("/goog/cdp/execute", &json!({"cmd": command, "params": parameters}))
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

/// An expression for the visible matches whose text has `part`.
fn showing(selector: &str, part: &str) -> String {
    let (selector, part) = (json!(selector), json!(part));
    let is_wanted = format!("it => it.checkVisibility() && {TEXT_OF}(it).includes({part})");
    format!("[...document.querySelectorAll({selector})].filter({is_wanted})")
}

fn on_path(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = std::env::split_paths(&path).map(|folder| folder.join(program));
    places.find(|place| place.is_file()).unwrap_or_else(|| panic!("{program} is not on PATH"))
}
