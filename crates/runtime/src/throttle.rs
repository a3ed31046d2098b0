//! Sharing one API server's capacity among writes, and backing off when it asks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http::{Method, Request, Response, StatusCode, header::RETRY_AFTER};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until, timeout},
};

use crate::{
    Backoff, Priority, moderation,
    transport::{Answer, Transport},
};

/// Enough to keep an API server busy. More would only queue there, where nothing can overtake.
const MOST_WRITES: usize = 16;
/// A write that takes longer is waiting for something else, such as a webhook, and makes way.
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// After a 429 that names no time.
const PAUSE: Backoff = Backoff { first: Duration::from_millis(50), limit: Duration::from_secs(2) };
/// Well within a request's deadline, which includes its wait here.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A busy spell has ended after this long with room to spare.
const LULL: Duration = Duration::from_secs(1);

/// Limits the writes under way to one API server, and admits them by the [`Priority`] of the pass
/// that makes them. A 429 pauses every request and halves the limit, which then grows back by one
/// for each round of answers. Clones share the limit.
#[derive(Clone, Default)]
pub struct Throttle(Arc<Mutex<State>>);

/// When a write counts as having arrived, and its number.
type Place = (Instant, u64);

struct State {
    limit: usize,
    under_way: usize,
    /// Answers since the limit last changed.
    answers: usize,
    arrivals: u64,
    waiting: BTreeMap<Place, oneshot::Sender<()>>,
    /// The end of the latest pause, which may be past.
    resume_at: Instant,
    /// Pauses with no good answer between them.
    pauses: u32,
    busy_at: Option<Instant>,
    moderates: bool,
    /// The shortest round trip of any write.
    quickest: Duration,
}

/// A write's place in line, and then its share of the limit.
struct Turn {
    throttle: Throttle,
    place: Place,
}

impl Throttle {
    /// A throttle for the server that sets the pace of the whole process. While that is busy, its
    /// answers let threads [rest](crate::rest_if_flooded).
    pub fn moderating() -> Self {
        Self(Arc::new(Mutex::new(State { moderates: true, ..State::default() })))
    }

    /// A transport like this one, whose requests obey the throttle.
    pub fn guard(&self, transport: Transport) -> Transport {
        let throttle = self.clone();
        transport.through(move |inner, request| throttle.clone().send(inner, request))
    }

    /// Whether writes have lately taken half of the limit or more.
    pub fn is_busy(&self) -> bool {
        self.0.lock().busy_at.is_some_and(|at| at.elapsed() < LULL)
    }

    async fn send(self, inner: Transport, request: Request<Body>) -> Answer {
        let turn = if request.method() == Method::GET { None } else { Some(self.turn().await) };
        while let Some(end) = self.pause() {
            sleep_until(end).await;
        }
        let (sent_at, mut answer) = (Instant::now(), inner.send(request));
        let in_time = timeout(LONGEST_TURN, &mut answer).await;
        let note = |response: &Response<_>| self.0.lock().note(response, sent_at);
        if let Ok(outcome) = in_time {
            if turn.is_some()
                && outcome.is_ok()
                && let Some(delay) = self.0.lock().time_in_line(sent_at.elapsed())
            {
                moderation::earn(delay);
            }
            return outcome.inspect(note);
        }
        drop(turn);
        answer.await.inspect(note)
    }

    fn pause(&self) -> Option<Instant> {
        Some(self.0.lock().resume_at).filter(|end| Instant::now() < *end)
    }

    async fn turn(&self) -> Turn {
        let (admit, admitted) = oneshot::channel();
        let place = self.0.lock().join(Priority::current(), admit);
        let turn = Turn { throttle: self.clone(), place };
        // Only admission takes the sender while `turn` lives.
        let _ = admitted.await;
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.throttle.0.lock();
        if state.waiting.remove(&self.place).is_none() {
            state.under_way -= 1;
            state.admit();
        }
    }
}

impl Default for State {
    fn default() -> Self {
        Self {
            limit: MOST_WRITES,
            under_way: 0,
            answers: 0,
            arrivals: 0,
            waiting: BTreeMap::new(),
            resume_at: Instant::now(),
            pauses: 0,
            busy_at: None,
            moderates: false,
            quickest: Duration::MAX,
        }
    }
}

impl State {
    fn join(&mut self, priority: Priority, admit: oneshot::Sender<()>) -> Place {
        self.arrivals += 1;
        let place = (Instant::now() + handicap(priority), self.arrivals);
        self.waiting.insert(place, admit);
        self.admit();
        place
    }

    fn admit(&mut self) {
        while self.under_way < self.limit
            && let Some((_, admit)) = self.waiting.pop_first()
        {
            self.under_way += 1;
            let _ = admit.send(());
        }
        if self.under_way * 2 >= self.limit {
            self.busy_at = Some(Instant::now());
        }
    }

    /// How much of a write's round trip was spent behind our others, during a flood that is to be
    /// moderated. A server that is merely far away has no line.
    fn time_in_line(&mut self, round_trip: Duration) -> Option<Duration> {
        self.quickest = self.quickest.min(round_trip);
        (self.moderates && self.under_way * 2 >= MOST_WRITES)
            .then(|| round_trip.saturating_sub(self.quickest))
    }

    fn note<B>(&mut self, response: &Response<B>, sent_at: Instant) {
        // What was sent before a pause says nothing about the server since.
        if sent_at < self.resume_at {
            return;
        }
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            let pause = PAUSE.delay(self.pauses).max(retry_after(response).unwrap_or_default());
            self.resume_at = Instant::now() + pause.min(LONGEST_PAUSE);
            self.pauses = self.pauses.saturating_add(1);
            (self.limit, self.answers) = (self.limit.div_ceil(2), 0);
        } else {
            (self.pauses, self.answers) = (0, self.answers + 1);
            if self.answers >= self.limit {
                (self.limit, self.answers) = (MOST_WRITES.min(self.limit + 1), 0);
            }
        }
    }
}

/// For how long later writes of the highest priority go first. It is finite, so that none starves.
fn handicap(priority: Priority) -> Duration {
    match priority {
        Priority::Edit => Duration::ZERO,
        Priority::Bulk => Duration::from_millis(500),
        Priority::Routine | Priority::Backlog => Duration::from_secs(3),
    }
}

fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const TRIP: Duration = Duration::from_millis(10);

    /// Logs each request's path and time. It refuses `/busy`, and takes longer over `/queued` and
    /// `/slow`.
    struct Server {
        client: kube::Client,
        log: Arc<Mutex<Vec<(String, u128)>>>,
    }

    impl Server {
        fn new() -> Self {
            Self::behind(&Throttle::default())
        }

        fn behind(throttle: &Throttle) -> Self {
            let (log, start) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
            let shared = log.clone();
            let answer = move |request: Request<Body>| {
                let path = request.uri().path().to_owned();
                shared.lock().push((path.clone(), start.elapsed().as_millis()));
                async move {
                    let trips = match &*path {
                        "/slow" => 6000,
                        "/queued" => 3,
                        _ => 1,
                    };
                    sleep(trips * TRIP).await;
                    let response = match &*path {
                        "/busy" => Response::builder().status(429).header(RETRY_AFTER, "1"),
                        _ => Response::builder(),
                    };
                    Ok::<_, Infallible>(response.body(Body::empty()).unwrap())
                }
            };
            let client = throttle.guard(Transport::new(tower::service_fn(answer), "")).client();
            Self { client, log }
        }

        async fn write(&self, path: &str, count: usize, priority: Priority) {
            let request = || Request::post(path).body(Body::empty()).unwrap();
            priority.scope(join_all((0..count).map(|_| self.client.send(request())))).await;
        }

        fn times(&self, path: &str) -> Vec<u128> {
            self.log.lock().iter().filter(|(own, _)| own == path).map(|(_, at)| *at).collect()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_edit_overtakes_a_flood_and_status_waits_but_does_not_starve() {
        let server = Server::new();
        let flood = join_all((0..4 * MOST_WRITES).map(async |_| {
            for _ in 0..150 {
                server.write("/flood", 1, Priority::Bulk).await;
            }
        }));
        tokio::join!(flood, async {
            sleep(TRIP / 2).await;
            tokio::join!(
                server.write("/status", 1, Priority::Routine),
                server.write("/edit", 1, Priority::Edit)
            );
        });
        assert_eq!(server.times("/edit"), [10]);
        assert!((2500..2600).contains(&server.times("/status")[0]));
        assert_eq!(server.times("/flood").last(), Some(&6000));
    }

    #[tokio::test(start_paused = true)]
    async fn refusals_pause_and_halve_once_and_the_limit_grows_back() {
        let server = Server::new();
        server.write("/busy", MOST_WRITES, Priority::Bulk).await;
        server.write("/after", 200, Priority::Bulk).await;
        let rounds: Vec<_> = server.times("/after").chunk_by(u128::eq).map(<[_]>::len).collect();
        assert_eq!(server.times("/after")[0], 1010);
        assert_eq!(rounds[..10], [8, 9, 10, 11, 12, 13, 14, 15, 16, 16]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_flood_that_stands_in_line_at_the_pacing_server_earns_a_rest() {
        let rest_after = async |throttle: Throttle, path, writes| {
            let server = Server::behind(&throttle);
            server.write("/alone", 1, Priority::Bulk).await;
            server.write(path, writes, Priority::Bulk).await;
            moderation::take()
        };
        assert_eq!(rest_after(Throttle::moderating(), "/queued", MOST_WRITES).await, TRIP);
        for (throttle, path, writes) in [
            (Throttle::moderating(), "/queued", 3),
            (Throttle::moderating(), "/as-fast-as-ever", MOST_WRITES),
            (Throttle::default(), "/queued", MOST_WRITES),
        ] {
            assert_eq!(rest_after(throttle, path, writes).await, Duration::ZERO);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn writes_that_hang_or_are_given_up_hold_up_no_others() {
        let server = Server::new();
        let given_up = timeout(TRIP, server.write("/slow", 2 * MOST_WRITES, Priority::Edit));
        assert!(given_up.await.is_err());
        tokio::join!(server.write("/slow", MOST_WRITES, Priority::Edit), async {
            sleep(TRIP).await;
            server.write("/other", 1, Priority::Edit).await;
        });
        assert_eq!(server.times("/other"), [1010]);
    }
}
