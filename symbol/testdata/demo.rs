#![no_std]
#![no_main]

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

pub mod shop {
    #[inline(always)]
    fn tally() {
        unsafe { core::arch::asm!("nop; .byte 0xf1, 0xe7, 0xd3, 50") } // MARK(50)
    }

    #[inline(never)]
    pub fn open() {
        tally(); // calls tally
        unsafe { core::arch::asm!("nop; .byte 0xf1, 0xe7, 0xd3, 51") } // MARK(51)
    }
}

#[no_mangle]
pub extern "C" fn main() -> i32 {
    shop::open();
    unsafe { core::arch::asm!("nop; .byte 0xf1, 0xe7, 0xd3, 52") } // MARK(52)
    0
}
