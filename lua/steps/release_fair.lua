-- Releases a fair lock or gives up a place in its queue, and wakes the head if the lock is free.
-- Replies: success; MISSING and whether the key exists.
local held = call('hdel', key, field) == 1
leave(field)
local head, exists = live_head(), call('exists', key)
if head and exists == 0 then
  announce(LOCK_CHANNEL, key, '0', head)
end
if not held then
  return MISSING, exists
end
