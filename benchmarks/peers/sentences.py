"""Made-up sentences for the text model: 32 to calibrate on and 64 others to evaluate on."""

CALIBRATION = """\
The ferry leaves at six, unless the fog comes back.
Please reset my password.
Simmer the lentils for twenty minutes, then stir in the lemon juice and a pinch of salt.
Why does the compiler warn about an unused variable here?
Inflation slowed to 2.4 percent in March as fuel prices fell.
She tuned the cello while the audience found their seats.
A glacier carved this valley about twelve thousand years ago.
My parcel arrived wet and two of the cups were broken.
The goalkeeper saved a penalty in the last minute of extra time.
Take one tablet twice a day with food.
How far is Lisbon from Porto by train?
The tenant must give thirty days' written notice before moving out.
Bees tell each other where the flowers are by dancing.
What a dreadful film!
The database ran out of disk space overnight, so every write failed until the logs were removed.
Our neighbours have adopted a three-legged greyhound.
Every even number greater than two may be the sum of two primes, but nobody has proved it.
Turn left at the bakery.
The council voted to close the old bridge to lorries.
He never answered her letter, although he kept it in his coat for years.
Heavy snow is expected above 800 metres on Thursday.
cheap flights to Osaka in October
The telescope found water vapour around a distant planet.
Could we move tomorrow's meeting to half past three?
Roman engineers brought fresh water to the city along stone aqueducts.
The battery lasts two days, but the camera is poor in dim light.
Children learn new words fastest when someone reads to them.
Thanks, that worked.
Prune the apple trees in winter, before the buds begin to swell.
The museum bought three sketches by an unknown Dutch painter.
Check the tyre pressure before a long drive.
After the merger, the company will employ 4,500 people in nine countries.
""".splitlines()

EVALUATION = """\
The night bus was empty apart from a man with a tuba.
Where can I renew my passport?
Knead the dough until it springs back, and leave it somewhere warm for an hour.
This function leaks memory whenever the file is missing.
The central bank left interest rates unchanged.
Their second album is slower and much sadder than the first.
Volcanic ash makes the soil on the island unusually fertile.
I was charged twice for the same order.
She won the marathon by eleven seconds.
A rash and a high fever are reasons to call a doctor.
Is breakfast included?
The judge ruled that the contract had never been valid.
An octopus can squeeze through any gap wider than its beak.
I loved every page of it.
Restart the router and wait until the green light stops blinking.
Grandfather keeps his stamps in a biscuit tin under the bed.
The angles of a triangle on a sphere add up to more than 180 degrees.
Mind the step.
Turnout at the election was the highest in forty years.
Nobody spoke as the lighthouse slid out of sight behind the rain.
Tomorrow will be dry and bright, with a light wind from the west.
best waterproof boots for hiking
The probe will reach Jupiter after a journey of six years.
I have attached the slides and last quarter's figures.
Merchants carried silk, paper and spices across the desert.
The chair was easy to assemble, yet it wobbles.
Students may bring a calculator to the exam.
No, not that one.
Tomatoes need plenty of sun and regular watering.
The sculpture is made entirely of melted bicycle parts.
The clutch makes a grinding noise in second gear.
Sales doubled once the shop began to open on Sundays.
Who invented the sewing machine?
Wolves returned to the forest, and within a decade the willows had grown back along the river.
Your appointment is on 14 June at 9:15.
Copper conducts heat far better than steel does.
We got lost twice and still arrived before the bride.
The library will be closed while its roof is repaired.
Can cats eat cheese?
He sacrificed his queen and gave checkmate three moves later.
Wind farms supplied a third of the country's electricity last year.
Wash at thirty degrees and do not tumble dry.
The play opens with two sisters arguing over a will.
Finnish has fifteen grammatical cases.
I am sorry that I forgot your birthday.
Firefighters brought the warehouse blaze under control shortly before dawn.
how to remove a wine stain from a carpet
The vaccine trains the immune system to recognize a protein on the virus.
A two-bedroom flat near the station costs more than we can afford.
Happy new year!
The pilot apologized for the delay and blamed a flock of geese.
Sort the list first, and a binary search will find any item quickly.
Coral turns white when the sea stays too warm for too long.
Applicants should have five years of experience in accounting.
The soup was cold and the waiter was rude.
If nobody remembers a promise, does it still bind the one who made it?
Sand the wood along the grain before you paint it.
The baby finally slept through the night.
Dock workers have called a strike over pay and pensions.
Breathe in slowly and lower your shoulders.
The cathedral took 140 years to build, and its north tower was never finished.
Which platform does the express leave from?
A longer exposure blurs the waterfall but keeps the rocks sharp.
They camped beside the lake and counted shooting stars until the fire went out.
""".splitlines()
