package main

func Example() {
	main()
	// Output:
	// 0x7230 total at shop.lua:30 (registers)
	// 0x7142 checkout at shop.lua:12 (custom)
	// 0x7019 <main chunk> at shop.lua:1 (custom)
	// complete
}
