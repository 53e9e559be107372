use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};

/// A plain TCP proxy on loopback. Each connection goes to the next backend that accepts it.
pub struct Proxy {
    pub address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    backends: Vec<String>,
    sockets: Vec<Weak<TcpStream>>,
}

impl Proxy {
    pub fn start(backends: &[String]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        proxy.route_to(backends);
        let state = Arc::downgrade(&proxy.state);
        std::thread::spawn(move || {
            while let (Ok((client, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                let mut state = state.lock().unwrap();
                let step = state.backends.len().min(1);
                state.backends.rotate_left(step);
                let Some(backend) = state.backends.iter().find_map(|address| TcpStream::connect(address).ok()) else {
                    continue;
                };
                let client = Arc::new(client);
                let backend = Arc::new(backend);
                state.sockets.extend([&client, &backend].map(Arc::downgrade));
                relay(client.clone(), backend.clone());
                relay(backend, client);
            }
        });
        proxy
    }

    /// New connections go to `backends`, and those that are open stay where they are, as after a change in DNS.
    pub fn route_new_connections_to(&self, backends: &[String]) {
        self.state.lock().unwrap().backends = backends.to_vec();
    }

    /// Drops every connection, wherever it has got to. New ones go to `backends`.
    pub fn route_to(&self, backends: &[String]) {
        let mut state = self.state.lock().unwrap();
        state.backends = backends.to_vec();
        state.sockets.drain(..).filter_map(|socket| socket.upgrade()).for_each(|socket| hang_up(&socket));
    }
}

fn relay(from: Arc<TcpStream>, to: Arc<TcpStream>) {
    std::thread::spawn(move || {
        // However it ends, the other side sees the connection close.
        drop(to.set_nodelay(true).and_then(|()| std::io::copy(&mut &*from, &mut &*to)));
        hang_up(&to);
    });
}

fn hang_up(socket: &TcpStream) {
    // It may be closed already.
    socket.shutdown(Shutdown::Both).ok();
}
