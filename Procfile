validator: serai worker validator
placement: serai worker placement
keeper: serai worker keeper
probe: serai worker probe
runner: serai worker runner
