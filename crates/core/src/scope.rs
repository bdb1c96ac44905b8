//! Finding the levels that enclose an acquire.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::Held;
use crate::holdings::Holdings;
use crate::kind::Kind;
use crate::level::Level;
use crate::target::Target;

/// What the running code has been lent, innermost first.
#[derive(Clone)]
pub(crate) struct Frame {
    held: Held,
    outer: Option<Arc<Frame>>,
}

tokio::task_local!(pub(crate) static SCOPE: Frame);

impl Frame {
    pub(crate) fn current() -> Option<Frame> {
        SCOPE.try_with(Frame::clone).ok()
    }

    /// The current scope with `held` added.
    pub(crate) fn inside_current(held: Held) -> Frame {
        Frame { held, outer: Frame::current().map(Arc::new) }
    }

    pub(crate) fn alone(held: Held) -> Frame {
        Frame { held, outer: None }
    }
}

/// What a caller may re-enter.
pub(crate) enum Within<'a> {
    Scope(Option<Frame>),
    /// An `Owner`'s acquisitions may overlap, so they don't queue at nests.
    Owner(&'a Holdings),
    /// A thread's guards, then what it has been lent.
    Thread(&'a Holdings, Option<Frame>),
}

/// The innermost enclosing levels of one key.
#[derive(Default)]
pub(crate) struct Enclosing {
    /// Of the class asked for.
    pub(crate) same: Option<Arc<Level>>,
    pub(crate) writer: Option<Arc<Level>>,
    /// The one whose children the new level must exclude.
    pub(crate) nest: Option<Arc<Level>>,
}

impl Within<'_> {
    /// Tells one live `Owner` from another. `None` for any other caller.
    pub(crate) fn owner(&self) -> Option<usize> {
        if let Within::Owner(holdings) = self { Some(std::ptr::from_ref(*holdings).addr()) } else { None }
    }

    /// `None` if nothing of `target`'s key and family encloses the caller.
    pub(crate) fn find(&self, target: &Target) -> Option<Enclosing> {
        let (holdings, frame) = match self {
            Within::Scope(frame) => (None, Some(frame.as_ref()?)),
            Within::Owner(holdings) => (Some(holdings), None),
            Within::Thread(holdings, frame) => (Some(holdings), frame.as_ref()),
        };
        let (mut found, owner) = (Enclosing::default(), matches!(self, Within::Owner(_)));
        let mut consider = |level: &Arc<Level>| {
            let (other, class) = (&level.hold.target, target.kind.class());
            // To an owner a lost hold is gone, as an expired one is to a Java thread.
            if other.shares_key(target)
                && other.kind.class().family() == class.family()
                && !(owner && level.hold.loss().is_some())
            {
                found.nest.get_or_insert_with(|| level.clone());
                if other.kind.class() == class {
                    found.same.get_or_insert_with(|| level.clone());
                }
                if other.kind == Kind::Write {
                    found.writer.get_or_insert_with(|| level.clone());
                }
            }
            if found.same.is_some() && (class != Kind::Read || found.writer.is_some()) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        };
        let searched = holdings.map_or(ControlFlow::Continue(()), |holdings| holdings.visit(target, &mut consider));
        if searched.is_continue() {
            let mut frames = std::iter::successors(frame, |frame| frame.outer.as_deref());
            let _ = frames.try_for_each(|frame| frame.held.visit(&mut consider));
        }
        found.nest.as_ref()?;
        found.nest.take_if(|_| owner || target.kind == Kind::Read && found.writer.is_none());
        Some(found)
    }
}
