//! What a lock is made of: one key, or all, most or any of several.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::kind::Kind;
use crate::target::Target;
use crate::{Error, Result};

pub(crate) const MAX_SEGMENTS: usize = 1024;

#[derive(Clone)]
pub(crate) enum Shape {
    One(Arc<Target>),
    /// A multi-lock, in order of keys.
    All(Arc<[Shape]>),
    /// A Redlock.
    Majority {
        targets: Arc<[Arc<Target>]>,
        needed: usize,
    },
    /// A segmented lock.
    Any(Arc<[Arc<Target>]>),
}

/// A lock that was put together wrongly says so when it is used.
pub(crate) type Blueprint = std::result::Result<Shape, &'static str>;

impl Shape {
    pub(crate) fn one(target: Target) -> Blueprint {
        Ok(Shape::One(Arc::new(target)))
    }

    pub(crate) fn all(members: impl Iterator<Item = Blueprint>) -> Blueprint {
        let mut flat = Vec::new();
        for member in members {
            match member? {
                Shape::All(members) => flat.extend(members.iter().cloned()),
                other => flat.push(other),
            }
        }
        // Of two forms of one lock, the one that gives more comes first and stays.
        let rank =
            |target: &Target| (target.kind == Kind::Read, target.kind != Kind::Fenced, target.kind != Kind::Fair);
        flat.sort_by(|a, b| (&a.first().key, rank(a.first())).cmp(&(&b.first().key, rank(b.first()))));
        let mut kept: Vec<Shape> = Vec::with_capacity(flat.len());
        let any_group = !flat.iter().all(Shape::is_one);
        for member in flat {
            let mut groups = kept.iter().take_while(|_| any_group).filter(|other| !(other.is_one() && member.is_one()));
            match groups.find(|earlier| earlier.targets().any(|a| member.targets().any(|b| a.shares_key(b)))) {
                Some(earlier) if earlier.repeats(&member) => continue,
                Some(_) => return Err("a segmented lock or a Redlock can't share a key with another member"),
                None => {}
            }
            let mut same_name = kept.iter().rev().take_while(|earlier| earlier.first().key == member.first().key);
            match same_name.find(|earlier| earlier.first().shares_key(member.first())) {
                Some(earlier) if earlier.first().kind.class().family() != member.first().kind.class().family() => {
                    return Err("a multi-lock can't hold one key as two kinds of lock");
                }
                Some(_) => {}
                None => kept.push(member),
            }
        }
        if kept.is_empty() { Err("a multi-lock needs at least one member") } else { Ok(Shape::All(kept.into())) }
    }

    fn is_one(&self) -> bool {
        matches!(self, Shape::One(_))
    }

    fn repeats(&self, other: &Shape) -> bool {
        let (ours, theirs) = (self.targets(), other.targets());
        std::mem::discriminant(self) == std::mem::discriminant(other)
            && ours.len() == theirs.len()
            && ours.zip(theirs).all(|(a, b)| a.is_same(b))
    }

    pub(crate) fn majority(members: impl Iterator<Item = Blueprint>) -> Blueprint {
        let mut targets: Vec<Arc<Target>> = Vec::new();
        for member in members {
            let Shape::One(target) = member? else { return Err("a Redlock's members must be single locks") };
            if targets.iter().any(|earlier| earlier.shares_key(&target)) {
                return Err("a Redlock can't have one client's lock twice: its members must be independent");
            }
            if target.kind == Kind::Fenced {
                return Err(
                    "a Redlock can't have fenced members: the tokens of independent servers don't rise together",
                );
            }
            targets.push(target);
        }
        if targets.is_empty() {
            return Err("a Redlock needs at least one member");
        }
        Ok(Shape::Majority { needed: targets.len() / 2 + 1, targets: targets.into() })
    }

    pub(crate) fn segments(count: usize, segment: impl Fn(usize) -> Target) -> Blueprint {
        if !(1..=MAX_SEGMENTS).contains(&count) {
            return Err("a segmented lock has from 1 to 1024 segments");
        }
        Ok(Shape::Any((0..count).map(|index| Arc::new(segment(index))).collect()))
    }

    /// Only the `wanted` segments of a segmented lock.
    pub(crate) fn narrowed(&self, wanted: impl Iterator<Item = usize>) -> Blueprint {
        let Shape::Any(targets) = self else { return Err("only a segmented lock has segments") };
        let mut chosen = vec![false; targets.len()];
        for segment in wanted {
            let index = targets.binary_search_by_key(&Some(segment), |target| target.segment.map(usize::from));
            chosen[index.map_err(|_| "the segmented lock has no such segment")?] = true;
        }
        let kept: Arc<[_]> =
            targets.iter().zip(chosen).filter(|(_, chosen)| *chosen).map(|(target, _)| target.clone()).collect();
        if kept.is_empty() { Err("at least one segment must be wanted") } else { Ok(Shape::Any(kept)) }
    }

    /// No shape is empty.
    pub(crate) fn first(&self) -> &Arc<Target> {
        match self {
            Shape::One(target) => target,
            Shape::All(members) => members[0].first(),
            Shape::Majority { targets, .. } | Shape::Any(targets) => &targets[0],
        }
    }

    pub(crate) fn targets(&self) -> smallvec::IntoIter<[&Arc<Target>; 2]> {
        let targets: SmallVec<_> = match self {
            Shape::One(target) => smallvec![target],
            Shape::All(members) => members.iter().flat_map(Shape::targets).collect(),
            Shape::Majority { targets, .. } | Shape::Any(targets) => targets.iter().collect(),
        };
        targets.into_iter()
    }

    /// The highest value that enough of the targets reach: all, most or one. They are visited in order.
    pub(crate) fn fold<T: Ord + Default>(&self, value: &mut impl FnMut(&Target) -> T) -> T {
        let (mut values, needed): (Vec<T>, usize) = match self {
            Shape::One(target) => return value(target),
            Shape::All(members) => (members.iter().map(|member| member.fold(value)).collect(), members.len()),
            Shape::Majority { targets, needed } => (targets.iter().map(|target| value(target)).collect(), *needed),
            Shape::Any(targets) => (targets.iter().map(|target| value(target)).collect(), 1),
        };
        values.sort();
        values.into_iter().nth_back(needed - 1).unwrap_or_default()
    }

    pub(crate) fn checked(blueprint: &Blueprint) -> Result<&Shape> {
        let shape = blueprint.as_ref().map_err(|problem| Error::Invalid((*problem).to_owned()))?;
        shape.targets().try_for_each(|target| target.validate())?;
        Ok(shape)
    }
}
