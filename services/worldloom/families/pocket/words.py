"""The English words and phrases that pocket reads for certain."""

WEATHER_WORDS = {
    "day": """day, daylight, daytime, sunny, sunshine, sunlit, sunlight, noon, midday, morning, afternoon, dawn, dawns,
        sunrise, daybreak, cloudless, summer, sun, blue sky, blue skies, clear sky, clear skies, sky clears, clears up,
        weather clears, sun rises, sun comes out, sun comes up, sun returns, sun shines, clouds part""",
    "sunset": """sunset, sunsets, dusk, sundown, twilight, evening, afterglow, golden hour, setting sun, sun sets,
        sun is setting, sun goes down, sun sinks, sun dips, sun begins to set, sun starts to set, orange sky, red sky,
        sky turns orange, sky turns red, sky glows orange""",
    "night": """night, nights, nighttime, nightfall, midnight, nocturnal, moon, moonlight, moonlit, moonrise, stars,
        starry, starlit, starlight, dark, darkness, darkens""",
    "fog": "fog, fogs, foggy, mist, mists, misty, haze, hazy, smog, smoggy, smoke, murk, murky",
    "rain": """rain, rains, rained, rainy, raining, rainfall, raindrops, rainstorm, drizzle, drizzles, drizzling,
        downpour, cloudburst, deluge, shower, showers, pouring, pours, storm, storms, stormy, thunder, thunderstorm,
        lightning, monsoon, overcast, dark clouds""",
    "snow": """snow, snows, snowed, snowy, snowing, snowfall, snowflake, snowflakes, snowstorm, snow storm, blizzard,
        winter, wintry, frost, frosty, freezes, freezing, frozen, ice, icy, sleet, hail, flurry, flurries,
        winter storm, ice storm""",
}
COLOUR_WORDS = {
    "red": "red, crimson, scarlet, ruby, maroon, cherry, burgundy, vermilion, carmine, rust, wine, reddish",
    "blue": "blue, navy, azure, cobalt, cyan, teal, sapphire, turquoise, aqua, cerulean, denim, ultramarine, bluish",
    "yellow": "yellow, gold, golden, amber, mustard, orange, lemon, canary, saffron, ochre, yellowish",
    "purple": "purple, violet, lilac, lavender, magenta, pink, plum, mauve, indigo, amethyst, fuchsia, purplish",
}
# These turn up in scenes of any weather, so every other word overrules them.
WEAK_WORDS = "day, sun, summer, morning, afternoon, dark, ice, frozen, smoke, winter"
# These have other senses, so the reader can overrule them.
DOUBTFUL_WORDS = """storm, storms, pours, pouring, shower, showers, freezes, freezing, lightning, thunder,
    stars, dark, ice, smoke"""
# In a clause with one of these, night, fog, rain or snow is over.
ENDING_WORDS = """no, not, without, after, stop, stops, stopped, stopping, end, ends, ended, clears, cleared, lifts,
    lifted, clearing up, melts, melted, ceases, thaws, fades, passes, disappears, vanishes, dissipates, lets up,
    dies down, burns off, is over, is gone, goes away, subsides, eases, abates, disperses, recedes, evaporates,
    dries up, tapers off, moves on, has finished, die away, thins out"""
