package main

func Example() {
	main()
	// Output:
	// claim      order-1 is claimed at version 1: {"amount":100}
	// reject     order-1 is rejected at version 1: {"amount":100}
	// edit       order-2 is pending at version 2: {"amount":900}
	// a vote on version 1 is refused: stale_version
	// approve    order-2 is completed at version 2: {"amount":900}
	// restart
	// expiry     order-3 is expired at version 1: {"amount":300,"offer":true}
	// escalation order-4 is escalated at version 1: {"amount":400,"urgent":true}
	// approve    order-4 is completed at version 1: {"amount":400,"urgent":true}
	// duplicate  order-2 is completed at version 2: {"amount":900}
	// refunds made: 2
}
