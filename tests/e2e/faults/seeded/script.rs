//! What a seed stands for: a first world, and the edits and troubles that follow.

use std::{fmt, time::Duration};

use fastrand::Rng;

use super::world::{GROUPS, Rule, SLOTS, Template, World};
use crate::harness::{Fault, Flow};

const STEPS: u32 = 14;
/// A restart takes several times as long as the rest of a seed.
const SEEDS_PER_RESTART: u64 = 10;

#[derive(Clone, Debug)]
pub enum Edit {
    Put(usize, Template),
    Remove(usize),
    /// Deletes a template and at once makes another of its name.
    Recreate(usize, Template),
    Place(usize, Rule),
    /// Deletes a policy, and then makes another of its name.
    Replace(usize, Rule),
    Mark(Option<usize>),
}

#[derive(Clone, Copy, Debug)]
pub enum Server {
    Hub,
    Member(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// The hub is killed at its nth write from now, which takes effect after that or never.
    Kill {
        on: Server,
        nth: usize,
        lands: bool,
    },
    /// Some watches miss their events for a while, and then end. Each bit of `which` picks one.
    Watches {
        on: Server,
        which: u32,
        stalled: Duration,
        end: Flow,
    },
    Restart(Server),
    Refuse {
        member: usize,
        fault: Fault,
        lasting: Duration,
    },
}

#[derive(Debug)]
pub struct Step {
    pub trouble: Option<Trouble>,
    pub edit: Edit,
    pub pause: Duration,
}

pub struct Script {
    pub first: World,
    pub steps: Vec<Step>,
}

impl Script {
    pub fn of(seed: u64) -> Self {
        let mut dice = Dice { rng: Rng::with_seed(seed), anchors: [0; GROUPS] };
        dice.anchors = [(); GROUPS].map(|()| dice.rng.usize(..3));
        let first = World {
            prefix: format!("s{seed}-"),
            templates: std::array::from_fn(|slot| (slot < 5).then(|| dice.template(slot, 1))),
            rules: std::array::from_fn(|group| dice.rule(group)),
            marked: None,
        };
        // A restart of the hub heals whatever it had missed, so some seeds must go without.
        let may_kill = dice.rng.u8(..3) > 0;
        let restart_at = seed.is_multiple_of(SEEDS_PER_RESTART).then(|| dice.rng.u32(2..STEPS));
        let steps = (2..2 + STEPS).map(|step| Step {
            trouble: match restart_at {
                Some(at) if at == step => Some(Trouble::Restart(dice.server())),
                _ => (dice.rng.u8(..5) < 2).then(|| dice.trouble(may_kill)),
            },
            edit: dice.edit(step),
            pause: dice.millis(120),
        });
        Self { first, steps: steps.collect() }
    }

    pub fn last(&self) -> World {
        let mut world = self.first.clone();
        self.steps.iter().for_each(|step| step.edit.change(&mut world));
        world
    }

    /// The copies that no mix of old and new states of the objects would do without. The hub
    /// watches each kind apart, so it may see any such mix.
    pub fn wanted_throughout(&self) -> Vec<(usize, String)> {
        let edits = || self.steps.iter().map(|step| &step.edit);
        let always_reaches = |group: usize, member: usize| {
            self.first.rules[group].members.contains(&member)
                && edits().all(|edit| match edit {
                    Edit::Place(at, rule) | Edit::Replace(at, rule) if *at == group => {
                        rule.members.contains(&member)
                    }
                    _ => true,
                })
        };
        let stays = |slot: usize, member: usize| {
            self.first.templates[slot].is_some_and(|first| always_reaches(first.group, member))
                && edits().all(|edit| match edit {
                    Edit::Put(at, template) if *at == slot => {
                        always_reaches(template.group, member)
                    }
                    Edit::Remove(at) | Edit::Recreate(at, _) => *at != slot,
                    _ => true,
                })
        };
        let all = (0..SLOTS).flat_map(|slot| (0..3).map(move |member| (slot, member)));
        all.filter(|&(slot, member)| stays(slot, member))
            .map(|(slot, member)| (member, self.first.name(slot)))
            .collect()
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  {:?}", self.first)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "  {step:?}"))
    }
}

impl Edit {
    pub fn change(&self, world: &mut World) {
        match self {
            Self::Put(slot, template) | Self::Recreate(slot, template) => {
                world.templates[*slot] = Some(*template);
            }
            Self::Remove(slot) => world.templates[*slot] = None,
            Self::Place(group, rule) | Self::Replace(group, rule) => {
                world.rules[*group] = rule.clone();
            }
            Self::Mark(member) => world.marked = *member,
        }
    }
}

/// Loaded so that every seed has copies that are wanted throughout: each policy keeps one member,
/// and the first templates keep their group and are never deleted.
struct Dice {
    rng: Rng,
    anchors: [usize; GROUPS],
}

impl Dice {
    fn template(&mut self, slot: usize, revision: u32) -> Template {
        let group = if slot < GROUPS { slot } else { self.rng.usize(..GROUPS) };
        Template { group, revision, replicas: 12 * self.rng.i32(1..=3) }
    }

    fn rule(&mut self, group: usize) -> Rule {
        let mut members: Vec<usize> =
            (0..3).filter(|&member| member == self.anchors[group] || self.rng.bool()).collect();
        self.rng.shuffle(&mut members);
        Rule { members, weight: [None, Some(1), Some(2)][self.rng.usize(..3)] }
    }

    fn edit(&mut self, revision: u32) -> Edit {
        let (slot, mortal) = (self.rng.usize(..SLOTS), self.rng.usize(GROUPS..SLOTS));
        let group = self.rng.usize(..GROUPS);
        match self.rng.u8(..14) {
            0..6 => Edit::Put(slot, self.template(slot, revision)),
            6 => Edit::Remove(mortal),
            7 => Edit::Recreate(mortal, self.template(mortal, revision)),
            8..12 => Edit::Place(group, self.rule(group)),
            12 => Edit::Replace(group, self.rule(group)),
            _ => Edit::Mark(Some(self.rng.usize(..4)).filter(|&member| member < 3)),
        }
    }

    fn trouble(&mut self, may_kill: bool) -> Trouble {
        match self.rng.u8(u8::from(!may_kill) * 2..7) {
            0..2 => {
                let on = self.server();
                let most = if matches!(on, Server::Hub) { 12 } else { 3 };
                Trouble::Kill { on, nth: self.rng.usize(1..=most), lands: self.rng.bool() }
            }
            2..4 => Trouble::Watches {
                on: self.server(),
                which: self.rng.u32(..) | self.rng.u32(..),
                stalled: self.millis(600),
                end: if self.rng.bool() { Flow::Cut } else { Flow::Expired },
            },
            kind => Trouble::Refuse {
                member: self.rng.usize(..3),
                fault: [Fault::Hold, Fault::Fail(429), Fault::Fail(500)][usize::from(kind - 4)],
                lasting: Duration::from_millis(200) + self.millis(600),
            },
        }
    }

    fn server(&mut self) -> Server {
        if self.rng.u8(..5) < 3 { Server::Hub } else { Server::Member(self.rng.usize(..3)) }
    }

    fn millis(&mut self, most: u64) -> Duration {
        Duration::from_millis(self.rng.u64(..=most))
    }
}
