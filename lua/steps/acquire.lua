-- Takes a plain lock.
-- Keys: lock. Arguments: owner, lease (the watchdog timeout if absent).
-- Replies: success; BUSY and the TTL; NOT_A_LOCK.
local key = KEYS[k]
if taken and not taken[key] then
  taken[key] = true
elseif call('exists', key) == 1 then
  return examine(key)
end
create(key, args > 1 and ARGV[a + 1] or WATCHDOG, ARGV[a])
