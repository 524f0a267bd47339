validator: serai worker validator
placement: serai worker placement
keeper: serai worker keeper
api: serai worker api
probe: serai worker probe
runner: serai worker runner
