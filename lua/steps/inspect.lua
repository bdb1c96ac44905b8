-- Reads a lock, or a token counter, and changes nothing.
-- Keys: the key. Arguments: "hash" or "string".
-- Replies: DONE and a list of the TTL and the hash's fields and values, or the string; MISSING; NOT_A_LOCK.
local key = KEYS[k]
local found = call('type', key).ok
if found == 'none' then
  return MISSING, 0
elseif found ~= ARGV[a] then
  return NOT_A_LOCK, found
elseif found == 'string' then
  return DONE, { call('pttl', key), call('getrange', key, '0', '1023') }
end
local code, ttl = examine(key)
if code ~= BUSY then
  return code, ttl
end
return DONE, { ttl, call('hgetall', key) }
