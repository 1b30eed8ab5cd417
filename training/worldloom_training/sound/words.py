"""The English wordings that the sound model is taught."""

# By kind and manner. A hint turns up in scenes of any weather, so everything else overrules it.
PHRASES = {
    ("day", "plain"): """daylight, daytime, sunny, sunshine, sunlit, sunlight, noon, midday, dawn, dawns, sunrise,
        daybreak, cloudless, blue sky, blue skies, clear sky, clear skies, sky clears, skies clear, clears up,
        weather clears, sun rises, sun comes out, sun comes up, sun returns, sun shines, clouds part, sun is shining,
        day breaks, fair weather, fine weather, sun come out, sun breaks through""",
    ("day", "hinted"): "day, sun, summer, morning, afternoon",
    ("sunset", "plain"): """sunset, sunsets, dusk, sundown, twilight, evening, afterglow, golden hour, setting sun,
        sun sets, sun is setting, sun goes down, sun sinks, sun dips, sun begins to set, sun starts to set, orange sky,
        red sky, sky turns orange, sky turns red, sky glows orange, sun set, sun go down""",
    ("night", "plain"): """night, nights, nighttime, nightfall, midnight, nocturnal, moon, moonlight, moonlit, moonrise,
        stars, starry, starlit, starlight, darkness, darkens, crickets, gets dark, grows dark, goes dark, after dark""",
    ("night", "hinted"): "dark",
    ("fog", "plain"): "fog, fogs, foggy, mist, mists, misty, haze, hazy, smog, smoggy, murk, murky",
    ("fog", "hinted"): "smoke",
    ("rain", "gentle"): "drizzle, drizzles, drizzling, drizzly, overcast, dark clouds",
    ("rain", "plain"): """rain, rains, rained, rainy, rainy day, raining, rainfall, raindrops, shower, showers, pouring,
        pours""",
    ("rain", "strong"): """rainstorm, downpour, cloudburst, deluge, storm, storms, stormy, thunder, thunderstorm,
        lightning, monsoon, tempest, thunderstorms, thunders""",
    ("snow", "plain"): """snow, snows, snowed, snowy, snowy day, snowing, snowfall, snowflake, snowflakes, wintry,
        frost, frosty, freezes, freezing, icy, sleet, hail, flurry, flurries""",
    ("snow", "strong"): "snowstorm, snow storm, blizzard, whiteout, hailstorm, winter storm",
    ("snow", "hinted"): "winter, ice, frozen, frozen lake, frozen river, frozen pond",
    ("wind", "gentle"): "breeze, breezes, breezy, draught",
    ("wind", "plain"): "wind, winds, windy, wind picks up, windswept, gust, gusts, gusty, blustery",
    ("wind", "strong"): "gale, gales, hurricane, tornado, typhoon, whirlwind, sandstorm, windstorm, squall, dust storm",
    ("water", "gentle"): "lake, lakes, lakeside, pond, brook, fountain, lagoon, canal, harbour, harbor, trickle",
    ("water", "plain"): """water, waters, river, rivers, riverbank, riverside, stream, streams, creek, sea, seaside,
        seashore, ocean, waves, surf, beach, shore, coast, tide, underwater, river winds, stream winds""",
    ("water", "strong"): "waterfall, waterfalls, rapids, torrent, cascade, flood, floods, flooded, geyser",
    ("fire", "gentle"): "torch, torches, embers, hearth, fireplace, brazier, smouldering, smoldering",
    ("fire", "plain"): """fire, fires, campfire, campfires, firelight, flame, flames, flaming, burning, burns, burn,
        fire burns, fires burn, flames burn, ablaze, aflame, ignites, lava, furnace""",
    ("fire", "strong"): "bonfire, wildfire, inferno, blaze, firestorm, conflagration",
}
# Before a phrase, these change its manner.
ADJECTIVES = {
    "gentle": "light, gentle, soft, faint, small, little, quiet, distant, calm",
    "strong": "heavy, strong, fierce, violent, torrential, raging, roaring, howling, huge, great",
}
ENDINGS_BEFORE = """no, not, without, without any, after, after the, no more, no longer, stop, stops, stopped, stop the,
    stops the, end the, end of the, isn't, doesn't, put out the, puts out the, extinguishes the, douses the"""
ENDINGS_AFTER = """stop, stops, stopped, stopping, end, ends, ended, clears, cleared, lifts, lifted, clearing up,
    clears up, melts, melted, ceases, ceased, thaws, fades, passes, passed, disappears, vanishes, dissipates, lets up,
    dies down, died down, dies, burns off, is over, is gone, goes away, go away, goes out, went out, burns out,
    dies out, is put out, is extinguished, dries up, subsides, eases off"""
BEFORE_ENDINGS = "has, is, finally, suddenly, slowly, has finally, now, soon, begins to, starts to"
# These say nothing of sound, though they hold words that do.
DECOYS = """snowy mountains, snowy mountain, snowy peaks, snowy peak, snow-capped mountains, snow-capped mountain,
    snow-capped peaks, snow-topped mountains, snow-topped peaks, snow-capped, path winds, road winds, trail winds,
    that winds, which winds, winds through, winds its way, fire truck, fire escape, fire hydrant, water bottle,
    water tower, sea of, stream of, he waves, she waves, waves at, waves to, waves a, waves his, waves her, ice cream,
    pours tea, pours a, rain coat, dark green, dark blue, dark red, dark hair"""
# After these a phrase still sounds.
OPENINGS = """stops in the, stops by the, stops at the, stops near the, passes the, passes a, ends at the, ends at a,
    it starts to, it begins to, make it, let it, it is, there is a, lifts a"""
FILLERS = """the, the, the, a, a, of, in, on, at, by, with, to, is, it, over, over the, under, below, through, near,
    into, turns to, gives way to, falls, begins, starts, begins to fall, rolls in, comes, goes, rises, out, up, down,
    sky, clouds, blue, red, orange, golden, clear, green, mountains, path, road, weather, light, small, great, has,
    he, she, his, that, breaks, returns, set, more, away"""


def listed(phrases: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in phrases.split(",")]
