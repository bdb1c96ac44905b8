-- Releases a token lock if it still holds the token.
-- Keys: lock. Arguments: token.
-- Replies: success; MISSING and whether the key exists.
local key = KEYS[k]
if call('get', key) ~= ARGV[a] then
  return MISSING, call('exists', key)
end
call('del', key)
