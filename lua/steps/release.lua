-- Releases a plain or fenced lock, whatever its count. Redis deletes the hash with its only field.
-- Keys: lock. Arguments: owner, then "q" to count listeners but not wake them, or "s" for no pub/sub at all.
-- Replies: success; DONE and the listeners; MISSING and whether the key exists.
local key, manner = KEYS[k], args > 1 and ARGV[a + 1]
if call('hdel', key, ARGV[a]) == 0 then
  local exists = call('exists', key)
  -- This may undo a hand-over, whose release woke nobody.
  if exists == 0 and manner ~= 's' then
    announce(LOCK_CHANNEL, key, '0')
  end
  return MISSING, exists
end
if manner ~= 's' then
  return announce(LOCK_CHANNEL, key, not manner and '0')
end
