//! Who wants which channel, and what each master's connection has confirmed. It does no I/O.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use tokio::{sync::Notify, time::Instant};

pub(crate) type Wake = Arc<dyn Fn() + Send + Sync>;

/// The flavours in which the server has confirmed a channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Heard {
    pub(crate) plain: bool,
    pub(crate) sharded: bool,
}

impl Heard {
    pub(crate) fn count(self) -> u32 {
        u32::from(self.plain) + u32::from(self.sharded)
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    channels: HashMap<Bytes, Channel>,
    /// By node id.
    links: HashMap<u64, Link>,
    /// Newcomers to confirmed channels, who are owed a wake-up.
    greetings: Vec<(Bytes, u64)>,
    /// When to look at each lingering channel again. A channel is here at most once.
    lingering: VecDeque<(Instant, Bytes)>,
    last_id: u64,
}

#[derive(Default)]
struct Channel {
    users: Vec<(u64, Wake)>,
    node: Option<u64>,
    linger_until: Option<Instant>,
    in_lingering: bool,
}

#[derive(Default)]
struct Link {
    work: Arc<Notify>,
    /// Channels whose subscription may differ from what is wanted.
    dirty: HashSet<Bytes>,
    heard: HashMap<Bytes, Heard>,
}

/// What a link has to do next.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) join: Vec<(Bytes, Heard)>,
    pub(crate) leave: Vec<(Bytes, Heard)>,
}

impl Registry {
    /// Adds a user and returns its id.
    pub(crate) fn add(&mut self, channel: &Bytes, wake: Wake) -> u64 {
        self.last_id += 1;
        self.channels.entry(channel.clone()).or_default().users.push((self.last_id, wake));
        self.last_id
    }

    /// Removes a user. Also returns whether its channel is now the only one that lingers.
    pub(crate) fn remove(&mut self, name: &Bytes, id: u64, linger_until: Option<Instant>) -> (Option<Wake>, bool) {
        let Some(channel) = self.channels.get_mut(name) else { return (None, false) };
        let wake = channel.users.iter().position(|(user, _)| *user == id).map(|at| channel.users.swap_remove(at).1);
        channel.linger_until = channel.linger_until.max(linger_until);
        if !channel.users.is_empty() || channel.in_lingering {
            return (wake, false);
        }
        let Some(until) = channel.linger_until else {
            self.forget(name);
            return (wake, false);
        };
        channel.in_lingering = true;
        self.lingering.push_back((until, name.clone()));
        (wake, self.lingering.len() == 1)
    }

    /// Forgets the channels that have lingered long enough, and returns when to look again.
    pub(crate) fn expire(&mut self, now: Instant) -> Option<Instant> {
        while self.lingering.front()?.0 <= now {
            let (_, name) = self.lingering.pop_front()?;
            let Some(channel) = self.channels.get_mut(&name) else { continue };
            match channel.linger_until {
                _ if !channel.users.is_empty() => channel.in_lingering = false,
                Some(until) if until > now => self.lingering.push_back((until, name)),
                _ => self.forget(&name),
            }
        }
        self.lingering.front().map(|(at, _)| *at)
    }

    fn forget(&mut self, name: &Bytes) {
        self.place(name, None);
        self.channels.remove(name);
    }

    pub(crate) fn channels(&self) -> Vec<Bytes> {
        self.channels.keys().cloned().collect()
    }

    pub(crate) fn is_placed(&self, name: &[u8]) -> bool {
        self.channels.get(name).is_some_and(|channel| channel.node.is_some())
    }

    /// Moves a channel to a node's link, and tells both links.
    pub(crate) fn place(&mut self, name: &Bytes, node: Option<u64>) {
        let Some(channel) = self.channels.get_mut(name).filter(|channel| channel.node != node) else { return };
        for node in [std::mem::replace(&mut channel.node, node), node].into_iter().flatten() {
            if let Some(link) = self.links.get_mut(&node) {
                link.dirty.insert(name.clone());
                link.work.notify_one();
            }
        }
    }

    pub(crate) fn heard(&self, name: &[u8]) -> Heard {
        let link = self.channels.get(name).and_then(|channel| self.links.get(&channel.node?));
        link.and_then(|link| link.heard.get(name)).copied().unwrap_or_default()
    }

    /// Queues a wake-up for a newcomer if the channel is confirmed, and returns whether it is.
    pub(crate) fn greet(&mut self, name: &Bytes, id: u64) -> bool {
        let confirmed = self.heard(name).count() > 0;
        if confirmed {
            self.greetings.push((name.clone(), id));
        }
        confirmed
    }

    pub(crate) fn take_greetings(&mut self) -> Vec<Wake> {
        let greetings = std::mem::take(&mut self.greetings);
        let user = |(name, id): (Bytes, u64)| self.channels.get(&name)?.users.iter().rfind(|(user, _)| *user == id);
        greetings.into_iter().filter_map(user).map(|(_, wake)| wake.clone()).collect()
    }

    /// The users of these channels.
    pub(crate) fn users<'a>(&self, names: impl IntoIterator<Item = &'a Bytes>) -> Vec<Wake> {
        let channels = names.into_iter().filter_map(|name| self.channels.get(name));
        channels.flat_map(|channel| &channel.users).map(|(_, wake)| wake.clone()).collect()
    }

    /// Adds a link for a node that has none, and returns what tells it of work.
    pub(crate) fn open_link(&mut self, node: u64) -> Option<Arc<Notify>> {
        (!self.links.contains_key(&node)).then(|| self.links.entry(node).or_default().work.clone())
    }

    pub(crate) fn close_link(&mut self, node: u64) {
        self.links.remove(&node);
    }

    /// Starts a link afresh, with nothing confirmed. Returns whether any channel needs it.
    pub(crate) fn reset(&mut self, node: u64) -> bool {
        let Some(link) = self.links.get_mut(&node) else { return false };
        let placed = self.channels.iter().filter(|(_, channel)| channel.node == Some(node));
        link.dirty = placed.map(|(name, _)| name.clone()).collect();
        link.heard = HashMap::new();
        !link.dirty.is_empty()
    }

    /// Takes up to `limit` channels that need a link's attention, or `None` if there are none.
    pub(crate) fn take_batch(&mut self, node: u64, limit: usize) -> Option<Batch> {
        let link = self.links.get_mut(&node).filter(|link| !link.dirty.is_empty())?;
        let mut batch = Batch::default();
        for name in link.dirty.extract_if(|_| true).take(limit) {
            if self.channels.get(&name).is_some_and(|channel| channel.node == Some(node)) {
                let heard = *link.heard.entry(name.clone()).or_default();
                batch.join.push((name, heard));
            } else {
                batch.leave.extend(link.heard.remove_entry(&name));
            }
        }
        Some(batch)
    }

    /// What a link has asked the server for, and what was confirmed.
    pub(crate) fn link_mut(&mut self, node: u64) -> impl Iterator<Item = (&Bytes, &mut Heard)> {
        self.links.get_mut(&node).into_iter().flat_map(|link| &mut link.heard)
    }

    /// Records the server's answers, and returns the users to wake.
    pub(crate) fn confirm(&mut self, node: u64, answers: Vec<(Bytes, Heard)>) -> Vec<Wake> {
        let wakes = self.users(answers.iter().filter(|(_, heard)| heard.count() > 0).map(|(name, _)| name));
        if let Some(link) = self.links.get_mut(&node) {
            link.heard.extend(answers);
        }
        wakes
    }

    /// Marks a link's channels for another try, where fewer than `flavours` are confirmed.
    pub(crate) fn retry(&mut self, node: u64, flavours: u32) {
        if let Some(Link { dirty, heard, .. }) = self.links.get_mut(&node) {
            dirty.extend(heard.iter().filter(|(_, heard)| heard.count() < flavours).map(|(name, _)| name.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const NODE: u64 = 1;
    const PLAIN: Heard = Heard { plain: true, sharded: false };

    fn join(registry: &mut Registry, name: &Bytes) -> u64 {
        let id = registry.add(name, Arc::new(|| {}));
        registry.open_link(NODE);
        registry.place(name, Some(NODE));
        id
    }

    /// Plays a link whose server confirms everything. Returns how many channels it joined and left.
    fn settle(registry: &mut Registry, node: u64) -> (usize, usize) {
        let Batch { join, leave } = registry.take_batch(node, usize::MAX).unwrap_or_default();
        let counts = (join.len(), leave.len());
        registry.confirm(node, join.into_iter().map(|(name, _)| (name, PLAIN)).collect());
        counts
    }

    #[test]
    fn a_channel_lingers_from_its_last_use_and_greets_newcomers() {
        let (mut registry, name, start) = (Registry::default(), Bytes::from("a"), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let first = join(&mut registry, &name);
        assert!(!registry.greet(&name, first));
        assert_eq!(settle(&mut registry, NODE), (1, 0));
        registry.remove(&name, first, Some(at(2)));

        let second = join(&mut registry, &name);
        assert!(registry.greet(&name, second));
        assert_eq!(registry.take_greetings().len(), 1);
        registry.remove(&name, second, Some(at(3)));
        assert_eq!(registry.expire(at(2)), Some(at(3)));
        assert_eq!(settle(&mut registry, NODE), (0, 0));
        assert_eq!(registry.expire(at(3)), None);
        assert_eq!(settle(&mut registry, NODE), (0, 1));
    }

    #[test]
    fn a_moved_channel_is_left_on_one_node_and_joined_on_the_other() {
        let (mut registry, name) = (Registry::default(), Bytes::from("a"));
        join(&mut registry, &name);
        settle(&mut registry, NODE);
        registry.open_link(2);
        registry.place(&name, Some(2));
        assert_eq!(registry.heard(&name).count(), 0);
        assert_eq!((settle(&mut registry, NODE), settle(&mut registry, 2)), ((0, 1), (1, 0)));
        assert_eq!(registry.heard(&name), PLAIN);
    }

    #[test]
    fn nothing_is_kept_of_channels_that_came_and_went() {
        let (mut registry, now) = (Registry::default(), Instant::now());
        for number in 0..1000 {
            let name = Bytes::from(number.to_string());
            let id = join(&mut registry, &name);
            if number % 3 == 0 {
                settle(&mut registry, NODE);
            }
            registry.remove(&name, id, (number % 2 == 0).then_some(now));
        }
        registry.expire(now);
        settle(&mut registry, NODE);
        let link = &registry.links[&NODE];
        assert_eq!([registry.channels.len(), registry.lingering.len(), link.dirty.len(), link.heard.len()], [0; 4]);
    }
}
