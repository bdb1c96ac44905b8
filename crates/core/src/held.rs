//! A holder's view of its lock.

use std::fmt;
use std::ops::ControlFlow;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Either, FutureExt};
use futures_util::stream::{FuturesUnordered, StreamExt};

use crate::acquire::{Request, Wait};
use crate::level::Level;
use crate::scope::{Frame, SCOPE, Within};
use crate::shape::Shape;
use crate::target::{Terms, check_lease};
use crate::{Error, Guard, Loss, Result, group};

/// A lock that is held. Every clone keeps the hold alive: it is released when the guard and all clones are gone.
#[derive(Clone)]
pub struct Held(Parts);

#[derive(Clone)]
enum Parts {
    One(Arc<Level>),
    Group(Arc<Group>),
}

struct Group {
    members: Vec<Held>,
    needed: usize,
}

impl Held {
    /// Whether the hold can be trusted now. It asks nothing of Redis. Once it has failed it always does.
    ///
    /// # Errors
    /// [`Error::Lost`], with the cause.
    pub fn check(&self) -> Result<()> {
        match &self.0 {
            Parts::One(level) => level.hold.check(),
            Parts::Group(group) => {
                group.members.iter().filter_map(|member| member.check().err()).nth(group.spare()).map_or(Ok(()), Err)
            }
        }
    }

    /// Waits until the hold is lost, which is before anyone else can get the lock by its expiry.
    ///
    /// The future doesn't keep the hold alive, and never ends if the lock is released first.
    ///
    /// # Cancel safety
    /// Dropping it changes nothing.
    pub fn lost(&self) -> impl Future<Output = Loss> + Send + use<> {
        let ended = self.ended();
        async move {
            match ended.await {
                Some(loss) => loss,
                None => std::future::pending().await,
            }
        }
    }

    /// As [`lost`](Self::lost), but ends with `None` when the lock is released. It suits a task that only watches.
    pub fn ended(&self) -> impl Future<Output = Option<Loss>> + Send + use<> {
        match &self.0 {
            Parts::One(level) => Either::Left(level.hold.clone().ended()),
            Parts::Group(group) => Either::Right(group.ended()),
        }
    }

    /// Takes the lock again, inside this hold. It waits while another re-entry of this same `Held` is alive,
    /// so go deeper through the guard that it returns.
    ///
    /// # Errors
    /// [`Error::Lost`]; [`Error::Reentry`] for a non-reentrant lock; [`Error::Unreachable`].
    ///
    /// # Cancel safety
    /// Dropping the future leaves the count as it was.
    #[track_caller]
    pub fn reenter(&self) -> impl Future<Output = Result<Guard>> + Send + use<'_> {
        // The enclosing level lives as long, so this one needs no lease or renewal of its own.
        let terms = Terms { lease: Some(Duration::ZERO), max_hold: None, meters: self.first().hold.meters };
        self.acquire_inside(self.shape(), terms, Location::caller())
    }

    pub(crate) async fn acquire_inside(
        &self,
        shape: Shape,
        terms: Terms,
        at: &'static Location<'static>,
    ) -> Result<Guard> {
        let within = Within::Scope(Some(Frame::alone(self.clone())));
        let held = group::acquire(&shape, Request { terms: &terms, wait: Wait::Forever, within: &within, at }).await?;
        held.map(Guard::new).ok_or_else(|| Error::Busy { key: self.key().to_owned() })
    }

    /// Makes the lock last at least `lease` from now. It never shortens it, and renewal goes on if it was on.
    ///
    /// # Errors
    /// [`Error::Lost`]; [`Error::Invalid`] outside 1 ms to 366 days; [`Error::Unreachable`] after `timeout`.
    ///
    /// # Cancel safety
    /// After a dropped future or `Unreachable`, the extension is still sent until Redis confirms it.
    pub async fn extend(&self, lease: Duration) -> Result<()> {
        check_lease("a lease", lease)?;
        self.clone()
            .quorum(&|level| {
                let change = level.hold.extend(lease);
                async move { level.hold.confirmed(change?).await }
            })
            .await
    }

    /// The fencing token that came with a fenced lock. For a multi-lock, its first fenced member's.
    pub fn token(&self) -> Option<u64> {
        self.levels().iter().find_map(|level| level.hold.token())
    }

    /// Which segment of a segmented lock is held.
    pub fn segment(&self) -> Option<usize> {
        self.levels().iter().find_map(|level| level.hold.target.segment.map(usize::from))
    }

    /// The key in Redis. For a lock over several keys, the first.
    pub fn key(&self) -> &str {
        &self.first().hold.target.key
    }

    /// The holder as Redis shows it: the hash field `clientUUID:threadId`, or a token lock's value.
    pub fn owner(&self) -> &str {
        self.first().hold.owner_text()
    }

    /// The members of a multi-lock, in order of keys, or those of a Redlock that are held. Otherwise empty.
    pub fn members(&self) -> &[Held] {
        match &self.0 {
            Parts::One(_) => &[],
            Parts::Group(group) => &group.members,
        }
    }

    /// Lends re-entry to `work`, such as a spawned task. The lock stays held until `work` ends.
    ///
    /// ```no_run
    /// # async fn example(lock: redisson_lock::Lock) -> redisson_lock::Result<()> {
    /// let guard = lock.lock().await?;
    /// let task = tokio::spawn(guard.scope(async move { lock.run(|_| async { "re-entered" }).await }));
    /// # Ok(()) }
    /// ```
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let held = self.clone();
        async move { SCOPE.scope(Frame::inside_current(held), work).await }
    }

    /// Lends re-entry to code that uses the [blocking API](crate::blocking).
    pub fn scope_blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        SCOPE.sync_scope(Frame::inside_current(self.clone()), work)
    }

    pub(crate) fn one(level: Arc<Level>) -> Held {
        Held(Parts::One(level))
    }

    /// `members` is not empty, and has at least `needed`.
    pub(crate) fn group(needed: usize, members: Vec<Held>) -> Held {
        Held(Parts::Group(Arc::new(Group { members, needed })))
    }

    pub(crate) fn first(&self) -> &Arc<Level> {
        match &self.0 {
            Parts::One(level) => level,
            Parts::Group(group) => group.members[0].first(),
        }
    }

    pub(crate) fn visit(&self, look: &mut impl FnMut(&Arc<Level>) -> ControlFlow<()>) -> ControlFlow<()> {
        match &self.0 {
            Parts::One(level) => look(level),
            Parts::Group(group) => group.members.iter().try_for_each(|member| member.visit(look)),
        }
    }

    pub(crate) fn for_each(&self, mut look: impl FnMut(&Arc<Level>)) {
        let _ = self.visit(&mut |level| {
            look(level);
            ControlFlow::Continue(())
        });
    }

    pub(crate) fn levels(&self) -> smallvec::SmallVec<[Arc<Level>; 1]> {
        let mut levels = smallvec::SmallVec::new();
        self.for_each(|level| levels.push(level.clone()));
        levels
    }

    fn shape(&self) -> Shape {
        match &self.0 {
            Parts::One(level) => Shape::One(level.hold.target.clone()),
            Parts::Group(group) if group.spare() == 0 => Shape::All(group.members.iter().map(Held::shape).collect()),
            Parts::Group(group) => {
                let targets = group.members.iter().map(|member| member.first().hold.target.clone()).collect();
                Shape::Majority { targets, needed: group.needed }
            }
        }
    }

    /// Gives up this handle at once. The future waits for the outcome.
    pub(crate) fn close(self) -> impl Future<Output = Result<()>> + Send + use<> {
        fn close_level(level: Arc<Level>) -> impl Future<Output = Result<()>> + Send + use<> {
            let (hold, change) = Level::close(level);
            async move { hold.left(change).await }
        }
        match self.0 {
            Parts::One(level) => Either::Left(close_level(level)),
            Parts::Group(_) => Either::Right(self.quorum(&close_level)),
        }
    }

    /// Begins something on every level, and waits until enough have succeeded or too many have failed.
    fn quorum<F>(self, begin: &impl Fn(Arc<Level>) -> F) -> BoxFuture<'static, Result<()>>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let group = match self.0 {
            Parts::One(level) => return begin(level).boxed(),
            Parts::Group(group) => group,
        };
        let (mut needed, mut spare) = (group.needed, group.spare());
        let members = Arc::try_unwrap(group).map_or_else(|shared| shared.members.clone(), |group| group.members);
        let mut outcomes: FuturesUnordered<_> = members.into_iter().map(|member| member.quorum(begin)).collect();
        Box::pin(async move {
            while needed > 0
                && let Some(outcome) = outcomes.next().await
            {
                match outcome {
                    Ok(()) => needed -= 1,
                    Err(error) => spare = spare.checked_sub(1).ok_or(error)?,
                }
            }
            Ok(())
        })
    }
}

impl Group {
    fn spare(&self) -> usize {
        self.members.len() - self.needed
    }

    fn ended(&self) -> BoxFuture<'static, Option<Loss>> {
        let (ends, spare): (FuturesUnordered<_>, _) = (self.members.iter().map(Held::ended).collect(), self.spare());
        Box::pin(async move { ends.skip(spare).next().await.flatten() })
    }
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Held").field("key", &self.key()).field("owner", &self.owner()).finish_non_exhaustive()
    }
}
