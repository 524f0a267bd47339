-- Leases a batch of the items that are due in one inbox.
-- ARGV: the inbox's name, the lease's token, the most items, the lease in ms, the failures that park an item,
-- and 1 if a claim with this token was sent before and its reply was lost.
-- Returns: the items, and the ms until the next one is due (-1 for none).

local inbox = ARGV[1]
local due, leased, tokens = keys.inbox(inbox, 'due'), keys.inbox(inbox, 'leased'), keys.inbox(inbox, 'tokens')
local failures, parked = keys.inbox(inbox, 'failures'), keys.inbox(inbox, 'parked')
local signal = keys.inbox(inbox, 'bell')
local limit = tonumber(ARGV[3])
local clock = redis.call('TIME')
local now_ms = clock[1] * 1000 + math.floor(clock[2] / 1000)
local now = string.format('%.0f', now_ms)

-- Lets the script run on a full Redis: see commit.lua.
redis.call('DEL', keys.NOTHING)

-- An operator has paused placement. Its work stays due, and is taken once the pause ends.
if inbox == NodeChanged.queue then
  local config = redis.pcall('HGET', keys.CONFIG, 'scheduler')
  if type(config) == 'string' and string.find(config, '"paused":true', 1, true) then
    redis.call('DEL', signal)
    return { {}, -1 }
  end
end

local function take_back(item)
  redis.call('ZREM', leased, item)
  redis.call('HDEL', tokens, item)
  redis.call('ZADD', due, 'LT', now, item)
end

-- The worker never saw these, so they are due again at once, and no failure is counted.
if ARGV[6] == '1' then
  for _, item in ipairs(redis.call('ZRANGE', leased, 0, -1)) do
    if redis.call('HGET', tokens, item) == ARGV[2] then take_back(item) end
  end
end

for _, item in ipairs(redis.call('ZRANGEBYSCORE', leased, '-inf', now)) do
  take_back(item)
  redis.call('HINCRBY', failures, item, 1)
end

local items, more = {}, false
local window = limit + 1 + redis.call('ZCARD', leased)
local candidates = redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, window)

-- The items of one large call wait in a list, for which the single item `lane:NAME` stands. When that comes up, a
-- batch of them takes its place and it goes to the back, so other work waits for one batch and not for them all.
local function lane_of(item)
  return string.match(item, '^lane:(.*)')
end

local lanes = {}
for _, item in ipairs(candidates) do lanes[#lanes + 1] = lane_of(item) end
for _, lane in ipairs(lanes) do
  local list, share = keys.lane(inbox, lane), math.ceil(limit / #lanes)
  local place = redis.call('ZSCORE', due, 'lane:' .. lane)
  for _, item in ipairs(redis.call('LRANGE', list, 0, share - 1)) do
    redis.call('ZADD', due, 'LT', place, item)
  end
  redis.call('LTRIM', list, share, -1)
  if redis.call('EXISTS', list) == 1 then
    redis.call('ZADD', due, now, 'lane:' .. lane)
    more = true
  else
    redis.call('ZREM', due, 'lane:' .. lane)
    redis.call('SREM', keys.inbox(inbox, 'lanes'), lane)
  end
end
if #lanes > 0 then
  window = window + #lanes
  candidates = redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, window)
end

for _, item in ipairs(candidates) do
  if lane_of(item) then
    more = true
  elseif redis.call('HEXISTS', tokens, item) == 0 then
    local failed = tonumber(redis.call('HGET', failures, item) or 0)
    -- An item that failed twice is leased alone, so that only the one at fault is parked.
    local suspect = failed >= 2
    if failed >= tonumber(ARGV[5]) then
      redis.call('ZREM', due, item)
      redis.call('ZADD', parked, 'NX', now, item)
    elseif #items >= limit or (suspect and #items > 0) then
      more = true
      break
    else
      redis.call('ZREM', due, item)
      redis.call('ZADD', leased, string.format('%.0f', now_ms + ARGV[4]), item)
      redis.call('HSET', tokens, item, ARGV[2])
      items[#items + 1] = item
      if suspect then limit = 1 end
    end
  end
end

-- The signal stays set for as long as more is due, so that no worker blocks on it meanwhile.
if not more and #candidates < window then
  redis.call('DEL', signal)
elseif redis.call('LLEN', signal) == 0 then
  redis.call('RPUSH', signal, 1)
end

local later = redis.call('ZRANGEBYSCORE', due, '(' .. now, '+inf', 'LIMIT', 0, 1)[1]
return { items, later and math.floor(redis.call('ZSCORE', due, later) - now_ms) or -1 }
